defaults:
  - toxicity
  - custom_steer
  - _self_

name: detoxification_steer
purpose: LM-Steer's steer for the detoxification task.
data:
  max_rows: 2500
max_kl: null  # as in the paper. Its presets give the strength
