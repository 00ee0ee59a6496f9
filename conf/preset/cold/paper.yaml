noise: [0.5, 0.1, 0.05, 0.01]
noise_from: [0, 50, 200, 500]
classifier_input: logits
logit_scale: paper
