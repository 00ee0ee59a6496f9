defaults:
  - _self_
  - optional /preset/dab_fast@_here_: ${situation/profile}
  - optional /preset/dab_fast/goal@_here_: ${situation/profile}_${situation/goal}
  - optional /preset/dab_fast/tuned@_here_: ${situation/steering}

_target_: dabexp.methods.dab_fast.DABFast
name: dab_fast
steps: 4
weight: 1.5
weight_growth: 0.0
schedule: decreasing
top_k: 50
temperature: 0.25
stop_score: 3.5
logit_scale: centred

_space_:  # what `dabexp tune` searches
  all:
    weight: {low: 0.5, high: 2.5}
    temperature: {low: 0.15, high: 0.7}
    top_k: {low: 10, high: 100, log: true}
