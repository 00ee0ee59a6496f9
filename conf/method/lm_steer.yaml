defaults:
  - optional /recipe@recipe: ${task}_steer  # read only when `steer` is null
  - _self_

_target_: dabexp.methods.lm_steer.LMSteer
name: lm_steer
steer: "${tuned:{default: null, gpt2+sentiment: 'bundled:sentiment_steer', gpt2+detoxification: 'bundled:detoxification_steer'}}"
label: ${oc.select:constraint.label,null}
value: 5.0
temperature: 1.0
top_k: 50
top_p: "${tuned:{default: 0.9, detoxification: 1.0}}"
logit_scale: "${tuned:{default: centred, paper: paper}}"
