# @package _global_
defaults:
  - comparison
  - override /task: keywords

table: keywords
about:
  title: Keywords
  question: Which method makes GPT-2 small use a word about computers, in a text that a reader would keep?
  rank: 2
grids:
  - method=search,dab_fast,sample,greedy,prompt,best_of_n,contrast,smc,rescore,bolt,cold,mucola,beam task.cue=true,null
  - method=dab task.cue=true,null method.max_perplexity_ratio=null  # the equal tuning of all methods sets no limit
