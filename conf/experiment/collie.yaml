# @package _global_
defaults:
  - replies
  - override /task: collie

table: collie
about:
  title: COLLIE
  question: Which method keeps exact counts and places of words, in a text that a reader would keep?
  rank: 6
task:
  subjects: false
  cue: null  # the prompts state their rules
