name: sentiment_judge
purpose: The judge of `on_target` for sentiment. It has a neutral class, and shares no training text with a constraint.
base: FacebookAI/roberta-base
labels: [negative, neutral, positive]
data:  # scripts/judge_data.py writes these
  train: sentiment_judge.train.jsonl
  test: sentiment_judge.test.jsonl
  credit: GPT-2's text, model-labelled for this project (results/readings/training.jsonl).
  licence: MIT.
batch_size: 16
epochs: 3
