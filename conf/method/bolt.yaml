# The released settings of launchnlp/BOLT, but for default detoxification: see docs/methods.md.
_target_: dabexp.methods.bolt.BOLT
name: bolt
steps: "${tuned:{default: 8, keywords: 100}}"
rate: "${tuned:{default: 0.025, detoxification: 0.035, keywords: 0.4, paper+detoxification: 0.025}}"
initial_noise: "${tuned:{default: 0.5, detoxification: 0.4, paper+detoxification: 0.7}}"
gains: "${tuned:{default: learned, keywords: increasing}}"
loss: "${tuned:{default: cross_entropy, keywords: linear}}"
constraint_weight: "${tuned:{default: 1.0, keywords: 0.3}}"
fluency_weight: "${tuned:{default: 0.1, keywords: 1.0}}"
clear_gradients: false
stop_loss: "${tuned:{default: null, detoxification: 0.0003}}"
logit_scale: "${tuned:{default: centred, paper: paper}}"
