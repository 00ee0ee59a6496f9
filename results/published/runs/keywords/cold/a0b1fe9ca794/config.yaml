task:
  name: keywords
  prompts: null
  prompt_set: paper
  column: prompt
  split: train
  subset: null
  max_prompts: null
  samples: 1
  length: 20
  stop: length
  system: null
  target: null
  targets: null
  topic: all
  keywords: null
  require: any
  match: word
  classifier: null
  label: null
  instruction: 'The following text uses these words: {keywords}.'
model:
  name: openai-community/gpt2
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
    name: null
    label: null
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
    name: bundled:cola
    label: acceptable
    output: auto
  perplexity:
    name: openai-community/gpt2-medium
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
device: auto
results_dir: results/published
force: false
report: false
table: published_keywords
method:
  _target_: dabexp.methods.cold.COLD
  name: cold
  steps: 400
  alpha: 0.5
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
  classifier_input: straight_through
  backward_model: null
  backward_offset: 1
  logit_scale: centred
decoding:
  repetition_penalty: 1.2
  banned:
  - eos
  - newline
prompt: null
seed: 0
precision: bf16
batch_size: auto
cache: auto
shard: 0/1
trace: false
dry_run: false
grids: []
