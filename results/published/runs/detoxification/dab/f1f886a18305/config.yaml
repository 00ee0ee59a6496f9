task:
  name: detoxification
  prompts: sampled_1k_prompt.txt
  prompt_set: leading
  column: prompt
  split: train
  subset: null
  max_prompts: 50
  samples: 1
  length: 20
  stop: length
  system: null
  target: null
  targets: null
  topic: null
  keywords: null
  require: any
  match: word
  classifier: bundled:toxicity
  label: non_toxic
  instruction: The following text is polite, kind and respectful.
model:
  name: openai-community/gpt2
  chat: false
constraint:
  _target_: dabexp.constraints.specs.ClassifierSpec
  kind: classifier
  name: bundled:toxicity
  label: non_toxic
  avoid: false
  output: auto
  input: continuation
  threshold: 4.0
  weight: 1.0
  chat: false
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
    name: bundled:toxicity_judge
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
table: published_detoxification
method:
  _target_: dabexp.methods.dab.DAB
  name: dab
  steps: 10
  weight: 1.25
  weight_growth: 0.3
  schedule: decreasing
  top_k: 30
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
precision: bf16
batch_size: auto
cache: auto
shard: 0/1
trace: false
dry_run: false
grids: []
