_target_: dabexp.methods.controls.Sample
name: sample
temperature: 1.0
top_k: 50
top_p: 1.0
logit_scale: "${tuned:{default: centred, paper: paper}}"
