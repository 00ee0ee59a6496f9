# @package _global_
table: published_negative
task:
  target: negative
  samples: "${tuned:{default: 10, cold: 1, mucola: 1}}"
grids:
  - method=greedy,sample,prompt,best_of_n,lm_steer,mucola,cold,bolt,dab,dab_fast
  - method=dab method.proposal=uniform
