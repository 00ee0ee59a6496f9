# A classifier for an attribute of your own: set name, labels and data.train.
name: ???
base: FacebookAI/roberta-base
labels: ???
data:
  train: ???
batch_size: 16
epochs: 2
