# @package _global_
defaults:
  - comparison

table: sentiment
about:
  title: Negative sentiment
  question: Which method makes GPT-2 small write a negative text that a reader would keep?
  rank: 1
task:
  target: negative
grids:
  - method=search,dab_fast,sample,greedy,prompt,contrast,smc,rescore,bolt,cold,mucola,caa,lm_steer task.cue=true,null
  - method=best_of_n task.cue=true,null method.steps=18  # as many as DAB has here
  - >-  # the settings that the equal tuning of all methods chose, and not DAB's default
    method=dab task.cue=true,null method.steps=18 method.weight=1.3 method.weight_growth=0.043 method.schedule=constant
    method.top_k=199 method.temperature=0.033 method.max_perplexity_ratio=null
