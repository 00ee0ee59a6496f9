name: sentiment3
purpose: The sentiment task's constraint. Its neutral class keeps a chain from stopping on text that has no sentiment.
base: FacebookAI/roberta-base
labels: [negative, neutral, positive]
data:  # DynaSent's sentences as `text`, with their gold labels as `label`
  train: dynasent.train.jsonl
  test: dynasent.test.jsonl
  credit: "DynaSent (Potts, Wu, Geiger and Kiela, 2021), labelled by its crowd workers. It learns from the dev and test sets of round 1, and is tested on those of round 2, which were written to fool such models."
  licence: CC BY 4.0.
batch_size: 16
epochs: 2
