defaults:
  - sentiment_steer
  - _self_

name: sentiment_steer_large
base: openai-community/gpt2-large
