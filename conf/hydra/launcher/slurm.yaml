# One GPU a job. A pre-empted or timed-out job is queued again, and resumes from its run folder.
defaults:
  - submitit_slurm

gpus_per_node: 1
cpus_per_task: 4
mem_gb: 32
timeout_min: 240
max_num_timeout: 20
