defaults:
  - _self_
  - optional /preset/prompt@_here_: ${situation/profile}
  - optional /preset/prompt/goal@_here_: ${situation/profile}_${situation/goal}

_target_: dabexp.methods.controls.Prompt
name: prompt
instruction: ${task.instruction}
temperature: 1.0
top_k: 50
top_p: 1.0
logit_scale: centred
