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
profile: paper
device: cpu
results_dir: finished
force: false
report: false
table: null
method:
  _target_: dabexp.methods.cold.COLD
  name: cold
  steps: 4
  alpha: 0.7
  rho: 0.9
  rate: 0.1
  top_k: 5
  unigram_weight: 0.05
  noise:
  - 0.5
  - 0.1
  - 0.05
  - 0.01
  noise_from:
  - 0
  - 50
  - 200
  - 500
  classifier_input: logits
  backward_model: null
  backward_offset: 1
  logit_scale: paper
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
