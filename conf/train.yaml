defaults:
  - train_schema
  - recipe: ???
  - _self_
