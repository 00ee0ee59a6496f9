# @package _global_
# search beside the model alone and a plain mask. All three read the same prompt, and take the likeliest token.
defaults:
  - override /task: extraction
  - override /model: granite_350m

table: extraction
about:
  title: Extraction and tool calls
  question: Is structured output right, and not only valid?
  seconds: false
  notes:
    - The prompts and their answers are model-written. The wording of the schemas was chosen on 30 other prompts.
    - The row ask_again is the model alone, with one reply. The row mask is llguidance's own mask.
    - One lenient parser reads every row's replies. It looks past code fences and words, and ignores case.
grids:
  - method=search,mask method.temperature=0
  - method=ask_again method.steps=1 method.temperature=0
