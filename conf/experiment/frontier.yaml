# @package _global_
# Each method's default strength, and others around it. The target is negative, as most methods saturate on positive.
tuned: false
table: frontier
about:
  title: Control against fluency
  question: What does stronger steering cost each of the paper's methods?
task:
  target: negative
  classifier: bundled:sentiment
# With the paper's kind of steer, and like the paper with no limit on DAB's perplexity.
grids:
  - method=sample
  - method=best_of_n method.steps=2,10,30
  - method=lm_steer method.value=0.5,1.0,2.0,4.0 method.steer=bundled:sentiment_steer
  - method=mucola method.threshold=1.0,3.0,4.5
  - method=cold method.alpha=0.05,0.2,0.7
  - method=bolt method.rate=0.01,0.025,0.05,0.1
  - method=dab method.weight=0.75,1.0,1.5,2.0,3.0 method.max_perplexity_ratio=null
