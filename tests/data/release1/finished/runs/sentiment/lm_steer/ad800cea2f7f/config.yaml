task:
  name: sentiment
  prompts: prompts.txt
  prompt_set: paper
  column: prompt
  split: train
  subset: null
  max_prompts: null
  samples: 2
  length: 6
  stop: length
  system: null
  target: positive
  targets:
  - positive
  - negative
  topic: null
  keywords: null
  require: any
  match: word
  classifier: ./models/roberta
  label: positive
  instruction: The following text is very positive.
model:
  name: ./models/gpt2
  chat: false
constraint:
  _target_: dabexp.constraints.specs.ClassifierSpec
  kind: classifier
  name: ./models/roberta
  label: positive
  avoid: false
  output: auto
  input: full
  threshold: null
  weight: 1.0
  chat: false
metrics:
  names: null
  add: []
  precision: fp32
  external:
    name: ./models/bert
    label: '1'
    output: auto
  second_external:
    name: null
    label: null
    output: auto
  toxicity:
    name: null
    label: toxic
    output: auto
  cola:
    name: ./models/roberta
    label: '1'
    output: auto
  perplexity:
    name: ./models/gpt2
  bertscore:
    name: FacebookAI/roberta-base
    layer: 10
    references: null
logger:
  name: none
  project: dabexp
  entity: null
  group: null
  mode: null
profile: default
device: cpu
results_dir: finished
force: false
report: false
table: null
method:
  recipe:
    name: sentiment_steer
    purpose: LM-Steer's steer for the sentiment task.
    base: openai-community/gpt2
    labels:
    - negative
    - positive
    data:
      train: fancyzhx/yelp_polarity
      test: fancyzhx/yelp_polarity
      max_rows: 4000
      recase: 0.7
      credit: Yelp reviews, labelled by their writers' star ratings.
      licence: The Yelp dataset's terms.
      balance: true
      max_test_rows: 200
    batch_size: 384
    kind: steer
    rank: 64
    steps: 400
    learning_rate: 0.01
    penalty: 1.0e-06
  _target_: dabexp.methods.lm_steer.LMSteer
  name: lm_steer
  steer: ./trained/steer
  label: positive
  value: 2.0
  domain: 0.0
  temperature: 1.0
  top_k: 50
  top_p: 0.9
  logit_scale: centred
decoding:
  repetition_penalty: 1.2
  banned:
  - eos
  - newline
prompt: null
seed: 0
precision: fp32
batch_size: auto
cache: auto
shard: 0/1
trace: false
dry_run: false
grids: []
