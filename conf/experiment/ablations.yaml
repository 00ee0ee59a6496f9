# @package _global_
# DAB with one setting changed at a time.
tuned: false
table: ablations
about:
  title: DAB's ablations
  question: Which of DAB's settings matter?
task:
  target: negative
  classifier: bundled:sentiment
method:
  max_perplexity_ratio: null  # as in the paper
grids:
  - method.steps=2,5,10,20,40
  - method.top_k=5,30,1000
  - method.temperature=0.003,0.02,1.0
  - method.proposal=uniform
