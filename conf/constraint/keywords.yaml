_target_: dabexp.constraints.specs.KeywordSpec
kind: keywords
require: ${task.require}
match: ${task.match}
divisor: "${tuned:{default: 1, paper: 20}}"  # the released loss is a mean over 20 chains
weight: 1.0                                  # within a combination
