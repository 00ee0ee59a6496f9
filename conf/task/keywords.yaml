defaults:
  - override /constraint: keywords

name: keywords
topic: computer
instruction: "The following text uses these words: {keywords}."
