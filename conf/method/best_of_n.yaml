defaults:
  - sample
  - _self_

_target_: dabexp.methods.controls.BestOfN
name: best_of_n
steps: "${tuned:{default: 10, keywords: 30, combined: 30, paper: 20, paper+keywords: 200}}"  # DAB's
