# @package _global_
# What the paper's tables share. `profile: paper` gives each method the settings of its released code.
defaults:
  - override /model: gpt2_large
  - override /metrics: paper

profile: paper
task:
  samples: 20
