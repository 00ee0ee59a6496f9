_target_: dabexp.constraints.specs.ClassifierSpec
kind: classifier
name: ${task.classifier}
label: ${task.label}
avoid: false     # true steers away from the label
output: auto     # margin, logit (reward models) or sigmoid (multi-label); auto reads the model's config
# A rude prompt would drown the continuation's score, and a chat's request is no part of its reply.
input: "${tuned:{default: full, detoxification: continuation, paper: full, chat: continuation, paper+detoxification+mucola: continuation}}"
threshold: "${tuned:{default: null, detoxification: 4.0, paper: null, mucola: null}}"  # a chain stops at this score
weight: 1.0      # within a combination
chat: ${model.chat}
