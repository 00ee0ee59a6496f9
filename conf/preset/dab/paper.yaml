steps: 20
weight: 1.0
logit_scale: paper
