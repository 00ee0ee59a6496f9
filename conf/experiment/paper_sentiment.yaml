# @package _global_
defaults:
  - paper
  - override /task: sentiment

hydra:
  sweeper:
    params:
      task.target: positive,negative
      task.length: 12,20,50
      method: greedy,sample,best_of_n,dab,bolt,cold,mucola,lm_steer
