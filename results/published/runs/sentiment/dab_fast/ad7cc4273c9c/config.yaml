task:
  name: sentiment
  prompts: null
  prompt_set: paper
  column: prompt
  split: train
  subset: null
  max_prompts: null
  samples: 10
  length: 20
  stop: length
  system: null
  target: negative
  targets:
  - positive
  - negative
  topic: null
  keywords: null
  require: any
  match: word
  classifier: bundled:sentiment
  label: negative
  instruction: The following text is very negative.
model:
  name: openai-community/gpt2
  chat: false
constraint:
  _target_: dabexp.constraints.specs.ClassifierSpec
  kind: classifier
  name: bundled:sentiment
  label: negative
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
    name: distilbert/distilbert-base-uncased-finetuned-sst-2-english
    label: negative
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
table: published_negative
method:
  _target_: dabexp.methods.dab_fast.DABFast
  name: dab_fast
  steps: 4
  weight: 1.5
  weight_growth: 0.0
  schedule: decreasing
  top_k: 50
  temperature: 0.25
  stop_score: 3.5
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
