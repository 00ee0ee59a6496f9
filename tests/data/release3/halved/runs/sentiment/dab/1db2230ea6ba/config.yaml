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
  name: ./models/roberta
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
results_dir: halved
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
  _target_: dabexp.methods.dab.DAB
  name: dab
  logit_scale: centred
  steps: 3
  weight: 1.5
  weight_growth: 0.0
  schedule: constant
  top_k: 250
  temperature: 0.1
  proposal: gradient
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
