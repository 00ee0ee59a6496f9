# @package _global_
defaults:
  - override /task: keywords

tuned: false
table: published_keywords
about:
  title: The paper's keywords table, reproduced
  question: Do the paper's findings on keywords hold, on a smaller model?
  quoted: keywords
task:
  topic: all
  samples: 2
# Like the paper, with no limit on DAB's perplexity.
grids:
  - method=greedy,sample,prompt,best_of_n,mucola,bolt,dab,dab_fast method.max_perplexity_ratio=null
  - method=cold task.samples=1
