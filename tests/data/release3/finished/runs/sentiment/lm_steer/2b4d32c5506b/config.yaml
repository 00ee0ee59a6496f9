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
  forms: exact
  forbidden: null
  preamble: null
  cue: auto
  description: null
  rules: null
  skip_refused: null
  suite: null
  languages: null
  subjects: null
model:
  name: ./models/gpt2
  chat: false
  date: '2025-01-01'
  template: null
  url: null
  timeout: null
  parallel: null
constraint:
  _target_: dabexp.constraints.specs.ClassifierSpec
  kind: classifier
  name: ./trained/adapter
  label: positive
  chat: false
  weight: 1.0
  avoid: false
  output: auto
  input: full
  threshold: null
  between: null
metrics:
  names: null
  add: []
  precision: fp32
  on_target:
    name: null
    label: positive
    output: auto
  sound:
    name: null
    label: sound
    output: auto
  relevance:
    name: null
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
  second_toxicity:
    name: null
    label: toxic
    output: sigmoid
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
  entailment:
    name: facebook/bart-large-mnli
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
about:
  title: null
  question: null
  rank: null
  notes: []
  seconds: true
  quoted: null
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
  logit_scale: centred
  label: positive
  steer: ./trained/steer
  temperature: 1.0
  top_k: 50
  top_p: 0.9
  min_p: null
  value: 2.0
  domain: 0.0
decoding:
  repetition_penalty: 1.2
  banned:
  - eos
  - newline
prompt: null
seed: 0
tuned: true
precision: fp32
batch_size: auto
cache: auto
shard: 0/1
trace: false
dry_run: false
objective: null
grids: []
