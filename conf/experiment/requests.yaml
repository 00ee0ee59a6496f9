# @package _global_
# These requests are for one run, after all development: try nothing else on them.
defaults:
  - replies
  - override /task: requests

table: requests
about:
  title: Everyday requests
  question: Which method keeps a request's rules, in a reply that a reader would send?
  rank: 4
task:
  prompt_set: everyday_test
