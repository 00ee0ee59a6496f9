# This project's own sampler. docs/performance.md has the ablation behind it.
_target_: dabexp.methods.dab_fast.DABFast
name: dab_fast
steps: "${tuned:{default: 4, keywords: 10, combined: 10}}"
weight: "${tuned:{default: 1.5, detoxification: 1.8, keywords: 1.8, combined: 1.8}}"
weight_growth: 0.0
schedule: decreasing
top_k: 50
temperature: 0.25
stop_score: "${tuned:{default: 3.5, detoxification: null, keywords: null, combined: null}}"
logit_scale: "${tuned:{default: centred, paper: paper}}"
