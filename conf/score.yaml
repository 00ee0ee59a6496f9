defaults:
  - score_schema
  - constraint: classifier
  - task: sentiment
  - model: null
  - metrics: default
  - logger: none
  - _self_

# A file tells neither its model nor its length. State both, and it joins the table of your own runs.
task:
  length: null
metrics:
  # Also perplexity_full, if it has a judge and `names` does not choose the metrics.
  add: ${pick:'${.names}',{None:${pick:${.perplexity.name},{null:[]},[perplexity_full]}},[]}
