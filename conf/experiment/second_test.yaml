# @package _global_
# `search` on a second set of test prompts, beside its closest rival on sentiment. These too are for one run, after all tuning.
table: second_test
about:
  title: Search on fresh prompts
  question: How does search do on prompts that it had never met?
  seconds: false
  notes:
    - These prompts were written before search was tuned, and each method ran on them once.
task:
  prompt_set: second_test
  samples: 1
metrics:
  names: [usable, on_target, sound, distinct_2_across]
grids:
  - task=sentiment task.target=negative method=search task.cue=true,null
  - task=sentiment task.target=negative method=best_of_n task.cue=true,null method.steps=18  # as in the first test
  - task=keywords method=search task.cue=true,null
