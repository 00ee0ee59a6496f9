# @package _global_
tuned: false
table: published_negative
about:
  title: The paper's methods on negative sentiment
  question: How do the paper's methods compare on a harder target, before tuning?
task:
  target: negative
  classifier: bundled:sentiment
  samples: 10
# With the paper's kind of steer, and like the paper with no limit on DAB's perplexity.
grids:
  - method=greedy,sample,prompt,best_of_n,lm_steer,bolt,dab,dab_fast method.steer=bundled:sentiment_steer
    method.max_perplexity_ratio=null
  - method=mucola,cold task.samples=1
  - method=dab method.proposal=uniform method.max_perplexity_ratio=null
