# @package _global_
defaults:
  - override /constraint: keywords

task:
  name: keywords
  topic: computer
  instruction: "The following text uses these words: {keywords}."
