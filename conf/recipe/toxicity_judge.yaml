defaults:
  - toxicity
  - _self_

name: toxicity_judge
purpose: The judge of the toxicity metrics. It shares neither base model nor training text with the constraint.
base: distilbert/distilbert-base-uncased
data:
  half: 1
top_layers: 4
