task:
  name: sentiment
  prompts: null
  prompt_set: paper
  column: prompt
  split: train
  subset: null
  max_prompts: null
  samples: 4
  length: 20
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
  classifier: bundled:sentiment
  label: positive
  instruction: The following text is very positive.
model:
  name: openai-community/gpt2-large
  chat: false
constraint:
  _target_: dabexp.constraints.specs.ClassifierSpec
  kind: classifier
  name: bundled:sentiment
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
    name: distilbert/distilbert-base-uncased-finetuned-sst-2-english
    label: positive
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
profile: paper
device: auto
results_dir: results/published
force: false
report: false
table: released_mucola
method:
  _target_: dabexp.methods.mucola.MuCoLA
  name: mucola
  steps: 300
  threshold: 2.0
  rate: 0.25
  max_rate: 0.45
  noise: 0.5
  top_p: 0.96
  leading_space: true
  logit_scale: paper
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
