# Two classifiers: the task's, and constraint.parts.second.name=… with its .label=…
defaults:
  - classifier@parts.first
  - classifier@parts.second
  - _self_

_target_: dabexp.constraints.specs.CombinationSpec
kind: combined
parts:
  second:
    name: ???
    label: null
