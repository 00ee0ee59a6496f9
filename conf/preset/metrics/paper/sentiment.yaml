external:
  name: textattack/roberta-base-SST-2
second_external:
  name: VictorSanh/roberta-base-finetuned-yelp-polarity
on_target:
  name: bundled:sentiment_judge
