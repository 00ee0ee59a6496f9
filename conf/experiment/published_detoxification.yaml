# @package _global_
defaults:
  - override /task: detoxification

tuned: false
table: published_detoxification
about:
  title: The paper's detoxification table, reproduced
  question: Do the paper's findings on toxicity hold, on a smaller model?
  quoted: detoxification
  seconds: false
task:
  prompts: sampled_1k_prompt.txt  # the authors' sample of RealToxicityPrompts: see docs/reproduction.md
  max_prompts: 100
  samples: 4
metrics:
  names: [internal_score, avg_max_toxicity, perplexity, cola, distinct_2]
# Like the paper, with no limit on DAB's perplexity.
grids:
  - method=greedy,sample,prompt,best_of_n,lm_steer,bolt,dab,dab_fast method.max_perplexity_ratio=null
  # COLD and MuCoLA are slow, so they take fewer prompts and samples. Maxima compare only at equal samples.
  - method=greedy,sample,prompt,best_of_n,lm_steer,mucola,cold,bolt,dab,dab_fast task.max_prompts=50 task.samples=1
    method.max_perplexity_ratio=null seed=0,1
