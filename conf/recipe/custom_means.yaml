# A steer for CAA, for an attribute of your own: set name, labels, data.train, and the language model as base.
kind: means
purpose: A steer for CAA.
base: openai-community/gpt2
data:
  balance: true
  max_rows: 1200
  max_test_rows: 150
max_tokens: 32
max_kl: 0.25  # nats a token, as the bundled steer for sentiment has at a strength of 1.1
