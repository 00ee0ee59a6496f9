defaults:
  - _self_
  - optional /preset/prompt@_here_: ${situation/profile}
  - optional /preset/prompt/goal@_here_: ${situation/profile}_${situation/goal}
  - optional /preset/prompt/tuned@_here_: ${situation/steering}

_target_: dabexp.methods.controls.Prompt
name: prompt
instruction: ${task.instruction}
temperature: 1.0
top_k: 50
top_p: 1.0
logit_scale: centred

_space_:  # what `dabexp tune` searches
  all:
    temperature: {low: 0.3, high: 1.1}
    top_k: {low: 5, high: 100, log: true}
