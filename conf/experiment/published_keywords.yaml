# @package _global_
defaults:
  - override /task: keywords

table: published_keywords
task:
  topic: all
  samples: "${tuned:{default: 2, cold: 1}}"
grids:
  - method=greedy,sample,prompt,best_of_n,mucola,cold,bolt,dab,dab_fast
