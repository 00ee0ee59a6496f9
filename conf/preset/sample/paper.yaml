logit_scale: paper
