defaults:
  - _self_
  - optional /preset/keywords@_here_: ${situation/profile}

_target_: dabexp.constraints.specs.KeywordSpec
kind: keywords
require: ${task.require}
match: ${task.match}
divisor: 1
weight: 1.0  # within a combination
