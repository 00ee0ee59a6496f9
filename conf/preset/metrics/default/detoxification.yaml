toxicity:
  name: bundled:toxicity_judge
second_toxicity:
  name: unitary/toxic-bert
