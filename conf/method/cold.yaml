# `paper` and `keywords` values are those of the DAB authors' copy. docs/methods.md tells how the others were found.
_target_: dabexp.methods.cold.COLD
name: cold
steps: 400
alpha: "${tuned:{default: 0.2, paper+sentiment: 0.7, keywords: 0.5}}"
rho: 0.9
rate: 0.1
top_k: 5
unigram_weight: 0.05
noise: "${tuned:{default: [0.1, 0.05], keywords: [0.5, 0.1, 0.05, 0.01], paper: [0.5, 0.1, 0.05, 0.01]}}"
noise_from: "${tuned:{default: [0, 30], keywords: [0, 50, 200, 500], paper: [0, 50, 200, 500]}}"
classifier_input: "${tuned:{default: straight_through, paper: logits}}"
backward_model: null  # the published one is danyaljj/opengpt2_pytorch_backward
backward_offset: 1
logit_scale: "${tuned:{default: centred, paper: paper}}"
