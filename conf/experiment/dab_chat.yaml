# @package _global_
# What DAB's gradient adds in a chat, over stating the constraint and keeping the best of as many samples.
# These requests are for one run, after all tuning on `chat_tuning`: try nothing else on them.
defaults:
  - override /model: smollm2

table: dab_chat
about:
  title: DAB in a chat
  question: Does DAB's gradient add anything to stating the constraint and keeping the best of as many samples?
  seconds: false
  notes:
    - For each constraint, each method had two trials of tuning by hand, on 16 other requests. Both read the same cue, and write at most 8 texts.
    - Under the classifier alone, each method's second trial had a repetition penalty of 1.15. Only for DAB was that the better trial.
task:
  prompt_set: chat_test
  target: negative
  samples: 1
  length: 32
  cue: true
metrics:
  names: [passes]
grids:
  - method=dab,best_of_n method.steps=8
  - method=dab,best_of_n method.steps=8 constraint=combined task.keywords=[weekend]
