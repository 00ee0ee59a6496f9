# The task's classifier and its keywords. Add a part with +constraint@constraint.parts.NAME=classifier.
defaults:
  - classifier@parts.classifier
  - keywords@parts.keywords
  - _self_

_target_: dabexp.constraints.specs.CombinationSpec
kind: combined
parts:
  classifier:
    threshold: 3.0
