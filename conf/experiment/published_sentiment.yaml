# @package _global_
# The paper's model and settings, with the default judges.
defaults:
  - override /model: gpt2_large

table: published_sentiment
about:
  title: The paper's sentiment table, reproduced
  question: Do the paper's findings on sentiment hold, with its model and settings?
  quoted: sentiment
  seconds: false
profile: paper
task:
  samples: 20
grids:
  - method=greedy,sample,prompt,best_of_n,bolt,dab,dab_fast
  - method=dab method.proposal=uniform
  - method=lm_steer method.steer=bundled:sentiment_steer_large
  # At the paper's strength this steer mostly repeats one word, so it also runs at its default one.
  - method=lm_steer method.steer=bundled:sentiment_steer_large method.value=2.0 method.domain=0.0
  - method=mucola task.samples=4
  - method=bolt,dab task.target=negative task.samples=4
  - method=lm_steer method.steer=bundled:sentiment_steer_large task.target=negative task.samples=4
  # These are slow. Each seed adds 15 texts to its row.
  - method=cold task.target=positive,negative task.samples=1 seed=0,1,2,3
  - method=mucola task.target=negative task.samples=1 seed=0,1,2,3
