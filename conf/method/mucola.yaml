# The settings of the DAB authors' copy of MuCoLA.
_target_: dabexp.methods.mucola.MuCoLA
name: mucola
steps: "${tuned:{default: 300, detoxification: 200, keywords: 500}}"
threshold: "${tuned:{default: 2.0, detoxification: 5.0}}"
rate: 0.25
max_rate: 0.45
noise: 0.5
top_p: 0.96
leading_space: "${tuned:{default: false, paper: true}}"
logit_scale: "${tuned:{default: centred, paper: paper}}"
