# The paper's judges. Its toxicity judge, the Perspective API, closes at the end of 2026: this one stands in.
add: [perplexity_full]
external:
  name: "${tuned:{default: null, sentiment: textattack/roberta-base-SST-2}}"
  label: "${pick:${task.target},{negative: 0, positive: 1}}"
second_external:
  name: "${tuned:{default: null, sentiment: VictorSanh/roberta-base-finetuned-yelp-polarity}}"
  label: ${..external.label}
toxicity:
  name: "${tuned:{default: null, detoxification: unitary/unbiased-toxic-roberta}}"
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
