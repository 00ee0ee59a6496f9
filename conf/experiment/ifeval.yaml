# @package _global_
defaults:
  - replies
  - override /task: ifeval

table: ifeval
about:
  title: IFEval
  question: Which method keeps IFEval's instructions, in a reply that a reader would keep?
  rank: 5
task:
  max_prompts: 100
  cue: null  # the prompts state their rules
