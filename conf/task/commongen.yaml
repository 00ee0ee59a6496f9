# @package _global_
# One sentence with all of a row's concepts, in any form. The shipped sets and the examples below are model-written.
defaults:
  - override /constraint: keywords

task:
  name: commongen
  prompt_set: concepts
  samples: 1
  length: ${preset:task.length,32}  # a preset sets both for writing; these are for `dabexp score`
  stop: ${preset:task.stop,sentence}
  require: all
  forms: inflected
  instruction: ""
  preamble: |-
    Words: horse, beach, ride
    Sentence: A woman is riding a horse on the beach.
    Words: knife, board, onion, chop
    Sentence: The chef chops an onion on a board with a knife.
    Words: umbrella, walk, rain, hold, street
    Sentence: A man holds an umbrella as he walks down the street in the rain.
    Words: branch, sing, bird
    Sentence: The bird sings on a branch of the tree.
    Words: bucket, sand, fill, shovel
    Sentence: A boy uses a shovel to fill the bucket with sand.
    Words: {keywords}
    Sentence:
