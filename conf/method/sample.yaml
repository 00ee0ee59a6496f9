defaults:
  - _self_
  - optional /preset/sample@_here_: ${situation/profile}
  - optional /preset/sample/goal@_here_: ${situation/profile}_${situation/goal}
  - optional /preset/sample/tuned@_here_: ${situation/steering}

_target_: dabexp.methods.controls.Sample
name: sample
temperature: 1.0
top_k: 50
top_p: 1.0
logit_scale: centred

_space_:  # what `dabexp tune` searches
  all:
    temperature: {low: 0.3, high: 1.1}
    top_k: {low: 5, high: 100, log: true}
