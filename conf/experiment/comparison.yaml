# @package _global_
# What the three main tables share. Their prompts are for one run, after all tuning: try nothing else on them.
about:
  seconds: false
  notes:
    - Each method had the same 16 trials of tuning, with the cue and without, from a start that was found by hand. Greedy has nothing to tune.
    - Search ran on these prompts twice, and its rivals once. It did badly with the settings of an earlier version, and was then tuned on other prompts. This is its second run.
    - As released, COLD, MuCoLA and LM-Steer have no repetition penalty. The others have 1.2.
    - With one text for a prompt, Distinct-2 shows only the repeats within a text.
task:
  prompt_set: test
  samples: 1
metrics:
  precision: auto
