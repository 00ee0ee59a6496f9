# @package _global_
# Model-written prompts with known answers: extraction, classification into an enum, and tool calls.
defaults:
  - override /constraint: rules
  - override /method: search

task:
  name: extraction
  suite: extraction
  prompt_set: extraction_test  # tune on extraction_dev
  samples: 1
  length: 192
  cue: true  # every method reads the schema in words, also in a sweep
model:
  chat: true
metrics:
  names: [wholly_right, right_fields, right_tool, passes]
