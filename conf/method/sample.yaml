defaults:
  - _self_
  - optional /preset/sample@_here_: ${situation/profile}
  - optional /preset/sample/goal@_here_: ${situation/profile}_${situation/goal}

_target_: dabexp.methods.controls.Sample
name: sample
temperature: 1.0
top_k: 50
top_p: 1.0
logit_scale: centred
