recipe:
  name: toxicity
  purpose: The detoxification task's constraint.
  base: FacebookAI/roberta-base
  labels:
  - non_toxic
  - toxic
  data:
    train: jigsaw.train.jsonl
    test: jigsaw.test.jsonl
    subset: null
    train_split: train
    test_split: test
    text_column: text
    label_column: label
    threshold: 0.5
    half: 0
    max_rows: 20000
    max_test_rows: 2000
    recase: 0.0
    credit: The Jigsaw Toxic Comments corpus, labelled by Jigsaw's annotators, as
      sampled in predibase/llm_distillation_playbook.
    licence: CC0; the comments' text is CC BY-SA 3.0.
  rank: 8
  top_layers: 6
  epochs: 1
  batch_size: 16
  learning_rate: 0.0005
  max_tokens: 64
output: results/trained/toxicity
seed: 0
device: auto
force: false
