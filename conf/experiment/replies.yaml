# @package _global_
# What the tables of replies share: search beside the model alone and asking again, with one prompt and one limit.
defaults:
  - override /model: granite_350m

about:
  seconds: false
  notes:
    - All rows read the same prompt, and sample alike. Ask again with steps=1 is the model alone.
grids:
  - method=search
  - method=ask_again method.steps=1,4
