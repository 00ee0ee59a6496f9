# @package _global_
# It needs llama.cpp's server at this address, with the model in Q4_0. With model.url=null it runs in this process.
defaults:
  - requests
  - override /model: smollm3

table: requests_smollm3
about:
  title: Everyday requests, on a larger model
  notes:
    - All rows read the same prompt, and sample alike. The model ran in Q4_0 on llama.cpp's server.
model:
  url: http://127.0.0.1:8080
task:
  max_prompts: 50
