# @package _global_
defaults:
  - paper
  - override /task: keywords

task:
  topic: all
  match: substring
hydra:
  sweeper:
    params:
      method: greedy,sample,best_of_n,dab,bolt,cold,mucola
