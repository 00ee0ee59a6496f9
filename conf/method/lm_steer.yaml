defaults:
  - optional /recipe@recipe: ${task}_steer  # read only when `steer` is null
  - _self_

_target_: dabexp.methods.lm_steer.LMSteer
name: lm_steer
steer: "${tuned:{default: null, gpt2+sentiment: 'bundled:sentiment_steer', gpt2+detoxification: 'bundled:detoxification_steer'}}"
label: ${oc.select:constraint.label,null}
value: "${tuned:{default: 2.0, detoxification: 4.0, paper: 5.0}}"
domain: "${tuned:{default: 0.0, paper: 1.0}}"  # at 1, the text imitates the training data's spelling
temperature: 1.0
top_k: 50
top_p: "${tuned:{default: 0.9, detoxification: 1.0}}"
logit_scale: "${tuned:{default: centred, paper: paper}}"
