# @package _global_
# Steers by task.description='"about cooking"'.
defaults:
  - override /constraint: described

task:
  name: described
  instruction: "The following text is ${.description}."
