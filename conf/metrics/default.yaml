defaults:
  - _self_
  - optional /preset/metrics/default@_here_: ${situation/task}

# A judge whose name is null is not asked.
external:
  name: null
  label: ${task.target}
toxicity:
  name: null
  label: toxic
cola:
  name: bundled:cola
  label: acceptable
perplexity:
  name: openai-community/gpt2-medium
bertscore:
  name: FacebookAI/roberta-base
  layer: 10
