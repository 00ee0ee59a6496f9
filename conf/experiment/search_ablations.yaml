# @package _global_
# `search` with one part taken out at a time, on the tuning prompts.
defaults:
  - override /method: search

table: search_ablations
about:
  title: The parts of search
  question: What does each part of search add?
  seconds: false
task:
  prompt_set: tuning
  target: negative
  max_prompts: 30
  samples: 2
precision: fp32
metrics:
  precision: fp32
  names: [usable, on_target, sound]
grids:
  - method.steps=4,1
  - task.cue=null
  - method.weight=0.0
  - method.min_p=0.0
