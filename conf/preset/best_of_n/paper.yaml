steps: 20
logit_scale: paper
