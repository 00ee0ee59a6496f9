recipe:
  name: sentiment_judge
  kind: adapter
  purpose: The judge of `on_target` for sentiment. It has a neutral class, and shares
    no training text with a constraint.
  base: FacebookAI/roberta-base
  labels:
  - negative
  - neutral
  - positive
  data:
    train: sentiment_judge.train.jsonl
    test: sentiment_judge.test.jsonl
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
    credit: GPT-2's text, model-labelled for this project (results/readings/training.jsonl).
    licence: MIT.
  rank: 8
  batch_size: 16
  learning_rate: 0.0005
  max_tokens: 64
  top_layers: 8
  epochs: 3
  steps: 400
  penalty: 0.0
output: results/trained/sentiment_judge
seed: 0
device: auto
force: false
