defaults:
  - sentiment
  - custom_steer
  - _self_

name: sentiment_steer
purpose: LM-Steer's steer for the sentiment task.
penalty: 1.0e-6
max_kl: null  # as in the paper. Its presets give the strength
