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
results_dir: halved
force: false
report: false
table: null
method:
  _target_: rerank.Rerank
  name: rerank
  tries: 4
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
