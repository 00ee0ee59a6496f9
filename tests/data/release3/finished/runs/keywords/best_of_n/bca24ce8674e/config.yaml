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
  stop: eos
  system: null
  target: null
  targets: null
  topic: computer
  keywords:
  - book
  - lake
  require: any
  match: word
  classifier: null
  label: null
  instruction: 'The following text uses these words: {keywords}.'
  forms: inflected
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
  chat: true
  date: '2025-01-01'
  template: null
  url: null
  timeout: null
  parallel: null
constraint:
  _target_: dabexp.constraints.specs.KeywordSpec
  kind: keywords
  require: any
  match: word
  weight: 1.0
  divisor: 1.0
  words: null
  times: null
metrics:
  names: null
  add: []
  precision: fp32
  on_target:
    name: null
    label: null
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
results_dir: finished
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
  _target_: dabexp.methods.controls.BestOfN
  name: best_of_n
  logit_scale: centred
  temperature: 0.38
  top_k: 12
  top_p: 1.0
  min_p: 0.13
  masked: null
  steps: 2
decoding:
  repetition_penalty: 1.2
  banned:
  - eos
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
