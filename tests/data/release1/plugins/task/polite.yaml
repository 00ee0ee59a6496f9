defaults:
  - detoxification
  - _self_

prompt_set: leading_tuning
