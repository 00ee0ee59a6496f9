defaults:
  - _self_
  - optional /preset/bolt@_here_: ${situation/profile}
  - optional /preset/bolt/goal@_here_: ${situation/profile}_${situation/goal}

_target_: dabexp.methods.bolt.BOLT
name: bolt
steps: 8
rate: 0.025
initial_noise: 0.5
gains: learned
loss: cross_entropy
constraint_weight: 1.0
fluency_weight: 0.1
clear_gradients: false
stop_loss: null
logit_scale: centred
