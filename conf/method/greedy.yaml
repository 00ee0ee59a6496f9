defaults:
  - _self_
  - optional /preset/greedy@_here_: ${situation/profile}
  - optional /preset/greedy/goal@_here_: ${situation/profile}_${situation/goal}

_target_: dabexp.methods.controls.Greedy
name: greedy
logit_scale: centred
