# @package _global_
# `search` with one part taken out at a time, on the development requests. All but the last have the same first drafts.
defaults:
  - override /task: requests
  - override /model: granite_350m

table: reply_ablations
about:
  title: The parts of search, on replies
  question: What does each part of search add to a chat model's replies?
  seconds: false
task:
  max_prompts: 40
grids:
  - method.without=[],[term],[early_end],[full_stop],[last_word],[longer],[guards]
  - method.patience=0 method.steps=1
  - task.cue=null
