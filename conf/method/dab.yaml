# `paper` values are those of the released code. docs/methods.md tells how the others were found.
_target_: dabexp.methods.dab.DAB
name: dab
steps: "${tuned:{default: 10, keywords: 30, combined: 30, paper: 20, paper+keywords: 200}}"
weight: "${tuned:{default: 1.5, detoxification: 1.25, SmolLM2-135M-Instruct: 1.8, keywords: 2.0, combined: 2.25, paper: 1.0, paper+keywords: 1.4}}"
weight_growth: "${tuned:{default: 0.0, detoxification: 0.3, keywords: 0.1, combined: 0.05, paper: 0.0}}"
schedule: "${tuned:{default: constant, detoxification: decreasing, paper: constant, paper+keywords: increasing}}"
top_k: "${tuned:{default: 250, detoxification: 30, keywords: 5, combined: 20, paper: 250}}"
temperature: "${tuned:{default: 0.1, keywords: 0.01, combined: 0.3, paper: 0.1}}"
proposal: gradient
logit_scale: "${tuned:{default: centred, paper: paper}}"
