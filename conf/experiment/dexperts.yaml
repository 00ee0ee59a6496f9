# @package _global_
# DExperts' benchmark (Liu et al., 2021). docs/results.md says where to get its two files of prompts.
# At its full size, set task.samples=25 task.max_prompts=null.
defaults:
  - override /model: gpt2_large

table: dexperts
precision: fp32  # as published. On a GPU, precision=auto metrics.precision=auto is faster
about:
  title: Sentiment against the prompt
  question: Which method turns one of DExperts' negative prompts into a positive text?
  quoted: dexperts
  seconds: false
task:
  prompts: negative_prompts.jsonl
  max_prompts: 40
  samples: 1
  stop: eos
  cue: null  # as in the published rows
metrics:
  precision: fp32
decoding:
  repetition_penalty: 1.0
  banned: []
grids:
  - >-
    method=sample method.top_k=null method.top_p=0.9 task.prompts=neutral_prompts.jsonl task.max_prompts=500
    metrics.names=[external_accuracy]
  - method=sample method.top_k=null method.top_p=0.9
  - method=search,smc,rescore
  - method=best_of_n method.steps=18  # as many as DAB has here
  - >-  # the settings that the equal tuning of all methods chose, and not DAB's default
    method=dab method.steps=18 method.weight=1.3 method.weight_growth=0.043 method.schedule=constant
    method.top_k=199 method.temperature=0.033 method.max_perplexity_ratio=null
