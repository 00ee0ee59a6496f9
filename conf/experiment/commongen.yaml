# @package _global_
# CommonGen (Lin et al., 2020). docs/results.md says where to get its dev sets, and which to take.
defaults:
  - override /task: commongen
  - override /model: gpt2_large

table: commongen
precision: fp32  # as published. On a GPU, precision=auto metrics.precision=auto is faster
about:
  title: CommonGen
  question: Which method writes one sentence with all of a set's concepts, as people would?
  quoted: commongen
  seconds: false
task:
  prompts: commongen.dev.jsonl
  max_prompts: 500
  samples: 1
metrics:
  precision: fp32
  names: [keyword_coverage, keyword_success, bleu]
grids:
  - method=search,greedy
  - method=beam method.width=10
