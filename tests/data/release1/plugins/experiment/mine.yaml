# @package _global_
table: mine
profile: paper
task:
  samples: "${tuned:{default: 1, paper+bolt: 2, chat: 3, gpt2-large+sentiment: 4}}"
metrics:
  external:
    label: "${pick:${task.target},{negative: 0, positive: 1}}"
grids:
  - method=dab method.weight=1,2
  - method=bolt
