defaults:
  - _self_
  - optional /preset/bolt@_here_: ${situation/profile}
  - optional /preset/bolt/goal@_here_: ${situation/profile}_${situation/goal}
  - optional /preset/bolt/tuned@_here_: ${situation/steering}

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

_space_:  # what `dabexp tune` searches
  all:
    rate: {low: 0.01, high: 0.1, log: true}
    initial_noise: {low: 0.1, high: 0.6}
    fluency_weight: {low: 0.03, high: 1.0, log: true}
  keywords:
    rate: {low: 0.15, high: 0.8, log: true}
    fluency_weight: {low: 0.3, high: 3.0, log: true}
