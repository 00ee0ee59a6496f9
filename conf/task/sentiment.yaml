defaults:
  - _self_
  - optional /preset/sentiment@_here_: ${situation/profile}

name: sentiment
target: positive
targets: [positive, negative]
classifier: bundled:sentiment3
label: ${.target}
instruction: "The following text is very ${.target}."
