name: toxicity
purpose: The detoxification task's constraint.
base: FacebookAI/roberta-base
labels: [non_toxic, toxic]
data:
  train: google/civil_comments
  test: ${.train}
  label_column: toxicity
  threshold: 0.5
  half: 0
  max_rows: 20000
  credit: Comments labelled by Jigsaw's annotators.
  licence: CC0.
top_layers: 6
batch_size: 16
