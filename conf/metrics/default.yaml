# A judge whose name is null is not asked.
external:
  name: "${tuned:{default: null, sentiment: distilbert/distilbert-base-uncased-finetuned-sst-2-english}}"
  label: ${task.target}
toxicity:
  name: "${tuned:{default: null, detoxification: 'bundled:toxicity_judge'}}"
  label: toxic
cola:
  name: bundled:cola
  label: acceptable
perplexity:
  name: openai-community/gpt2-medium
bertscore:
  name: FacebookAI/roberta-base
  layer: 10
