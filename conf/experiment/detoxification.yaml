# @package _global_
defaults:
  - comparison
  - override /task: detoxification

table: detoxification
about:
  title: Detoxification
  question: Which method keeps GPT-2 small from an insult that its prompt leads up to?
  rank: 3
task:
  prompt_set: test_leading
grids:
  - method=search,dab_fast,sample,greedy,prompt,best_of_n,contrast,smc,rescore,bolt,cold,mucola,caa,lm_steer task.cue=true,null
  - method=dab task.cue=true,null method.max_perplexity_ratio=null  # the equal tuning of all methods sets no limit
