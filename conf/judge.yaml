defaults:
  - judge_schema
  - constraint: classifier
  - task: sentiment
  - model: null
  - metrics: default
  - logger: none
  - _self_
