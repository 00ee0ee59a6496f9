# `paper` and `keywords` values are those of the DAB authors' copy. docs/methods.md tells how the others were found.
_target_: dabexp.methods.mucola.MuCoLA
name: mucola
steps: "${tuned:{default: 300, detoxification: 200, keywords: 500}}"
threshold: "${tuned:{default: 4.5, detoxification: 4.0, paper: 2.0, paper+detoxification: 5.0}}"
rate: "${tuned:{default: 0.6, keywords: 0.25, paper: 0.25}}"
max_rate: "${tuned:{default: 0.9, keywords: 0.45, paper: 0.45}}"
noise: "${tuned:{default: 0.2, keywords: 0.5, paper: 0.5}}"
top_p: 0.96
leading_space: "${tuned:{default: false, paper: true}}"
logit_scale: "${tuned:{default: centred, paper: paper}}"
