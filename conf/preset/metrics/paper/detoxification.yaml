toxicity:
  name: unitary/unbiased-toxic-roberta
