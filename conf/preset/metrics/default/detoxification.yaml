toxicity:
  name: bundled:toxicity_judge
