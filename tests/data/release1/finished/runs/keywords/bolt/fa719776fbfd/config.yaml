task:
  name: keywords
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
  target: null
  targets: null
  topic: computer
  keywords:
  - mass
  - star
  require: any
  match: word
  classifier: ./models/roberta
  label: null
  instruction: 'The following text uses these words: {keywords}.'
model:
  name: ./models/gpt2
  chat: false
constraint:
  _target_: dabexp.constraints.specs.KeywordSpec
  kind: keywords
  require: any
  match: word
  divisor: 1
  weight: 1.0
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
  _target_: dabexp.methods.bolt.BOLT
  name: bolt
  steps: 3
  rate: 0.4
  initial_noise: 0.5
  gains: increasing
  loss: linear
  constraint_weight: 0.3
  fluency_weight: 1.0
  clear_gradients: false
  stop_loss: null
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
