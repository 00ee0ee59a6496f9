# @package _global_
table: published_negative
task:
  target: negative
  samples: 10
grids:
  - method=greedy,sample,prompt,best_of_n,lm_steer,bolt,dab,dab_fast
  - method=mucola,cold task.samples=1
  - method=dab method.proposal=uniform
