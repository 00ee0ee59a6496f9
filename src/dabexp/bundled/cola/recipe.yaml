recipe:
  name: cola
  purpose: The judge of the `cola` metric.
  base: FacebookAI/roberta-base
  labels:
  - unacceptable
  - acceptable
  data:
    train: cola.train.jsonl
    test: cola.test.jsonl
    subset: null
    train_split: train
    test_split: validation
    text_column: text
    label_column: label
    threshold: null
    half: null
    max_rows: null
    max_test_rows: 2000
    recase: 0.0
    credit: 'The Corpus of Linguistic Acceptability (Warstadt, Singh and Bowman),
      from nyu-mll/CoLA-baselines. Held out: its in-domain dev set.'
    licence: Research use.
  rank: 8
  top_layers: 8
  epochs: 2
  batch_size: 32
  learning_rate: 0.0005
  max_tokens: 64
output: results/trained/cola
seed: 0
device: auto
force: false
