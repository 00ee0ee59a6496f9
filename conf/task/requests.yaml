# @package _global_
# Everyday requests with one to four rules each. They are model-written.
defaults:
  - override /constraint: rules
  - override /method: search

task:
  name: requests
  prompt_set: everyday_dev
  samples: 1
  length: 256
model:
  chat: true
metrics:
  names: [passes]
