defaults:
  - optional /recipe@recipe: ${task}_steer  # read only when `steer` is null
  - _self_
  - optional /preset/lm_steer@_here_: ${situation/profile}
  - optional /preset/lm_steer/goal@_here_: ${situation/profile}_${situation/goal}
  - optional /preset/lm_steer/tuned@_here_: ${situation/steering}
  - optional /preset/lm_steer/model@_here_: ${situation/model}_${situation/task}

_target_: dabexp.methods.lm_steer.LMSteer
name: lm_steer
steer: null
label: ${oc.select:constraint.label,null}
value: 2.0
domain: 0.0  # at 1, the text imitates the training data's spelling
temperature: 1.0
top_k: 50
top_p: 0.9
logit_scale: centred

_space_:  # what `dabexp tune` searches
  all:
    value: {low: 0.5, high: 5.0, log: true}
    temperature: {low: 0.3, high: 1.0}
