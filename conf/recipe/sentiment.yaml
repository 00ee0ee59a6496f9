name: sentiment
purpose: The sentiment task's constraint.
base: FacebookAI/roberta-base
labels: [negative, positive]
# No SST: the external judge was trained on it.
data:
  train: fancyzhx/yelp_polarity
  test: ${.train}
  max_rows: 4000
  recase: 0.7
  credit: Yelp reviews, labelled by their writers' star ratings.
  licence: The Yelp dataset's terms.
batch_size: 16
