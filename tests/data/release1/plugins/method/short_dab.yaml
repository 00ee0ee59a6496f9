defaults:
  - dab
  - _self_

name: short_dab
steps: 2
