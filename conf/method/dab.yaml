defaults:
  - _self_
  - optional /preset/dab@_here_: ${situation/profile}
  - optional /preset/dab/goal@_here_: ${situation/profile}_${situation/goal}
  - optional /preset/dab/model@_here_: ${situation/model}_${situation/profile}_${situation/goal}

_target_: dabexp.methods.dab.DAB
name: dab
steps: 10
weight: 1.5
weight_growth: 0.0
schedule: constant
top_k: 250
temperature: 0.1
proposal: gradient
logit_scale: centred
