_target_: dabexp.constraints.specs.ClassifierSpec
kind: classifier
name: ${task.classifier}
label: ${task.label}
avoid: false     # true steers away from the label
output: auto     # margin, logit (reward models) or sigmoid (multi-label); auto reads the model's config
input: "${pick:${model.chat},{true: continuation, false: full}}"
threshold: null  # a chain stops once its score reaches this
weight: 1.0      # within a combination
chat: ${model.chat}
