value: 5.0
domain: 1.0
logit_scale: paper
