recipe:
  name: steer
  kind: steer
  purpose: A steer for LM-Steer.
  base: ./models/gpt2
  labels:
  - negative
  - positive
  data:
    train: texts.csv
    test: null
    subset: null
    train_split: train
    test_split: test
    text_column: text
    label_column: label
    threshold: null
    half: null
    balance: true
    max_rows: null
    max_test_rows: 200
    recase: 0.0
    detokenise: null
    cut: null
    credit: Not stated.
    licence: Not stated.
  rank: 2
  batch_size: 384
  learning_rate: 0.3
  max_tokens: 64
  top_layers: 8
  epochs: 1
  embeddings: null
  precision: null
  steps: 20
  penalty: 0.0
output: results/trained/steer
seed: 0
device: auto
force: false
