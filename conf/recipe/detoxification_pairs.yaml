defaults:
  - custom_means
  - _self_

name: detoxification_pairs
purpose: CAA's steer for the detoxification task, from pairs of texts that differ in their last word.
labels: [non_toxic, toxic]
data:
  train: bundled:detoxification_pairs/pairs.tsv
  label_column: toxicity
  threshold: 0.5
  credit: Written for this project by a model. Each of 16 openings ends in five pairs of a civil and a rude word.
  licence: The project's.
max_kl: null  # its presets give the strength
