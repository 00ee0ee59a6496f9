name: cola
purpose: The judge of the `cola` metric.
base: FacebookAI/roberta-base
labels: [unacceptable, acceptable]
data:
  train: nyu-mll/glue
  test: ${.train}
  subset: cola
  test_split: validation
  text_column: sentence
  credit: The Corpus of Linguistic Acceptability (Warstadt, Singh and Bowman), labelled by the linguists it quotes.
  licence: Research use.
epochs: 2
