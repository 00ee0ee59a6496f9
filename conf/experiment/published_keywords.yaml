# @package _global_
defaults:
  - override /task: keywords

table: published_keywords
task:
  topic: all
  samples: 2
grids:
  - method=greedy,sample,prompt,best_of_n,mucola,bolt,dab,dab_fast
  - method=greedy,sample,prompt,best_of_n,mucola,cold,bolt,dab,dab_fast task.max_prompts=4 task.samples=1
