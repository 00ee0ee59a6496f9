defaults:
  - custom_means
  - _self_

name: sentiment_pairs
purpose: CAA's steer for the sentiment task, from pairs of texts that differ in their last word.
labels: [negative, positive]
data:
  train: bundled:sentiment_pairs/pairs.tsv
  credit: Written for this project by a model. Each of 24 openings ends in five pairs of opposite words.
  licence: The project's.
max_kl: null  # its presets give the strength
