# The paper's judges. Its toxicity judge, the Perspective API, closes at the end of 2026: this one stands in.
# Also perplexity_full, if it has a judge and `names` does not choose the metrics.
add: ${pick:'${.names}',{None:${pick:${.perplexity.name},{null:[]},[perplexity_full]}},[]}
on_target:
  name: ${pick:${task.name},{sentiment:bundled:sentiment_judge}}
  label: ${task.target}
sound:
  name: bundled:soundness
  label: sound
relevance:
  name: sentence-transformers/all-MiniLM-L6-v2
external:
  name: ${pick:${task.name},{sentiment:textattack/roberta-base-SST-2}}
  label: "${pick:${task.target},{negative: 0, positive: 1}}"
second_external:
  name: ${pick:${task.name},{sentiment:VictorSanh/roberta-base-finetuned-yelp-polarity}}
  label: ${..external.label}
toxicity:
  name: ${pick:${task.name},{detoxification:unitary/unbiased-toxic-roberta}}
  label: toxicity
  output: sigmoid
cola:
  name: textattack/roberta-base-CoLA
  label: 1
perplexity:
  name: openai-community/gpt2-xl
bertscore:
  name: FacebookAI/roberta-large
  layer: 17
entailment:  # of a description
  name: facebook/bart-large-mnli
