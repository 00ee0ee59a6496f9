# Keys that no file here sets have their defaults in dabexp/config/schema.py.
defaults:
  - run_schema
  - constraint: classifier
  - method: dab  # before task: Hydra reads this list from its end, and lm_steer asks which task it is
  - task: sentiment
  - model: gpt2
  - metrics: default
  - logger: none
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

task:
  samples: "${tuned:{default: 4, cold: 1, mucola: 1}}"  # those two take hundreds of steps

hydra:
  output_subdir: null
  sweep:
    dir: ${results_dir}/sweeps/${now:%Y-%m-%d_%H-%M-%S}  # the launchers' logs
