_target_: dabexp.methods.controls.Greedy
name: greedy
logit_scale: "${tuned:{default: centred, paper: paper}}"
