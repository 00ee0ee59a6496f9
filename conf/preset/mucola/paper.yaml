threshold: 2.0
rate: 0.25
max_rate: 0.45
noise: 0.5
leading_space: true
logit_scale: paper
