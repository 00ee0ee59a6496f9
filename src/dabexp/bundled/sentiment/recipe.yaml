recipe:
  name: sentiment
  purpose: The sentiment task's constraint.
  base: FacebookAI/roberta-base
  labels:
  - negative
  - positive
  data:
    train: yelp.train.jsonl
    test: yelp.test.jsonl
    subset: null
    train_split: train
    test_split: test
    text_column: text
    label_column: label
    threshold: null
    half: null
    max_rows: 4000
    max_test_rows: 2000
    recase: 0.7
    credit: Sentences of Yelp reviews, lower-cased and tokenised, from the dev and
      test sets of lijuncen/Sentiment-and-Style-Transfer (Li et al., 2018).
    licence: CC BY-SA 4.0.
  rank: 8
  top_layers: 8
  epochs: 1
  batch_size: 16
  learning_rate: 0.0005
  max_tokens: 64
output: results/trained/sentiment
seed: 0
device: auto
force: false
