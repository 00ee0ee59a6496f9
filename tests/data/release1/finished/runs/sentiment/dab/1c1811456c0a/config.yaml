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
  _target_: vowels.VowelSpec
  kind: classifier
  source: e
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
  _target_: dabexp.methods.dab.DAB
  name: dab
  steps: 3
  weight: 1.5
  weight_growth: 0.0
  schedule: constant
  top_k: 250
  temperature: 0.1
  proposal: gradient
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
