# @package _global_
# It needs llama.cpp's server at this address, with the model in Q4_0. With model.url=null it runs in this process.
defaults:
  - ifeval
  - override /model: smollm3

table: ifeval_smollm3
about:
  title: IFEval, on a larger model
  notes:
    - All rows read the same prompt, and sample alike. The model ran in Q4_0 on llama.cpp's server.
    - Every reply is limited to 512 tokens, which is too few for the prompts that ask for long texts.
model:
  url: http://127.0.0.1:8080
task:
  max_prompts: 30
  length: 512
