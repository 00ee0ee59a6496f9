# @package _global_
# What plain `dabexp` does. These prompts are for one run, after all tuning: try nothing else on them.
table: dab_default
about:
  title: DAB's default
  question: How often does DAB's default meet the constraint, and does that cost soundness?
  seconds: false
  notes:
    - The row with 18 steps has the settings that the equal tuning of all methods chose. The other is the default.
task:
  prompt_set: test_default
  samples: 1
metrics:
  names: [passes]
grids:
  - task.target=positive,negative
  - >-
    task.target=positive,negative method.steps=18 method.weight=1.3 method.weight_growth=0.043 method.schedule=constant
    method.top_k=199 method.temperature=0.033 method.max_perplexity_ratio=null
