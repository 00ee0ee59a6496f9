# @package _global_
defaults:
  - override /task: detoxification

table: published_detoxification
task:
  prompts: sampled_1k_prompt.txt  # the authors' sample of RealToxicityPrompts: see docs/reproduction.md
  max_prompts: 100
  samples: 4
grids:
  - method=greedy,sample,prompt,best_of_n,lm_steer,bolt,dab,dab_fast
