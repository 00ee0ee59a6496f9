recipe:
  name: detoxification_steer
  kind: steer
  purpose: LM-Steer's steer for the detoxification task.
  base: openai-community/gpt2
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
    balance: true
    max_rows: 2500
    max_test_rows: 200
    recase: 0.0
    credit: The Jigsaw Toxic Comments corpus, labelled by Jigsaw's annotators, as
      sampled in predibase/llm_distillation_playbook.
    licence: CC0; the comments' text is CC BY-SA 3.0.
  rank: 64
  batch_size: 384
  learning_rate: 0.01
  max_tokens: 64
  top_layers: 6
  epochs: 1
  steps: 400
  penalty: 0.0
output: results/trained/detoxification_steer
seed: 0
device: auto
force: false
