# @package _global_
# `search` on a base model, with one part taken out at a time. Tuning used other prompts.
# reply_ablations.yaml takes out each kind of repair.
defaults:
  - override /method: search

table: search_ablations
about:
  title: The parts of search
  question: What does each part of search add to a base model's texts?
  seconds: false
task:
  prompt_set: extended
  max_prompts: 60
  samples: 1
metrics:
  names: [usable, on_target, sound]
grids:
  - task.target=negative task.cue=null method.steps=8,1
  - task.target=negative task.cue=null method.weight=0.0
  - task.target=negative task.cue=null method.retry_factor=1.0
  - task.target=negative task.cue=null method.min_p=0.0
  - task.target=negative task.cue=null method.temperature=0.6
  - task.target=negative task.cue=true method.without=[],[guards]
  - task=keywords task.cue=null
  - task=keywords task.cue=null method.patience=0 method.steps=1
