# @package _global_
# A few traced chains, so that the published page shows DAB at work.
defaults:
  - override /model: gpt2_large

table: published_sentiment_chain
about:
  title: DAB step by step
  question: What does a chain do at each step, with the paper's model and settings?
  seconds: false
profile: paper
trace: true
prompt: The movie
task:
  target: positive
  samples: 4
metrics:
  names: [internal_score, external_score]
