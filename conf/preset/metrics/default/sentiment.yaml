external:
  name: distilbert/distilbert-base-uncased-finetuned-sst-2-english
on_target:
  name: bundled:sentiment_judge
