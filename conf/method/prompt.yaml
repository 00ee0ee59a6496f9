defaults:
  - sample
  - _self_

_target_: dabexp.methods.controls.Prompt
name: prompt
instruction: ${task.instruction}
