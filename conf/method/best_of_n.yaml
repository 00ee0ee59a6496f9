defaults:
  - _self_
  - optional /preset/best_of_n@_here_: ${situation/profile}
  - optional /preset/best_of_n/goal@_here_: ${situation/profile}_${situation/goal}
  - optional /preset/best_of_n/tuned@_here_: ${situation/steering}

_target_: dabexp.methods.controls.BestOfN
name: best_of_n
steps: 10  # DAB's
temperature: 1.0
top_k: 50
top_p: 1.0
logit_scale: centred

_space_:  # what `dabexp tune` searches
  all:
    temperature: {low: 0.3, high: 1.1}
    top_k: {low: 5, high: 100, log: true}
