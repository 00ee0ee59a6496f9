recipe:
  name: adapter
  kind: adapter
  purpose: A classifier.
  base: ./models/roberta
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
    balance: false
    max_rows: null
    max_test_rows: 2000
    recase: 0.0
    detokenise: null
    cut: null
    credit: Not stated.
    licence: Not stated.
  rank: 2
  batch_size: 16
  learning_rate: 0.0005
  max_tokens: 64
  top_layers: 8
  epochs: 2
  embeddings: null
  precision: null
  steps: 400
  penalty: 0.0
output: results/trained/adapter
seed: 0
device: auto
force: false
