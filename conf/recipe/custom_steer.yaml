# A steer for an attribute of your own: set name, two labels, data.train, and the language model as base.
kind: steer
purpose: A steer for LM-Steer.
base: openai-community/gpt2
data:
  balance: true
  max_test_rows: 200
rank: 64
steps: 400
batch_size: 384  # tokens
learning_rate: 0.01
max_kl: 0.75  # nats a token. The bundled steers for sentiment have 0.5 to 0.6, and at 2 texts begin to repeat
