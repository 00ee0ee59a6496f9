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
  add:
  - perplexity_full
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
profile: default
device: auto
results_dir: results/published
force: false
report: false
table: released_mucola
input: mucola.positive.20.jsonl
label: mucola_released
