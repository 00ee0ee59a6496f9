name: sentiment
target: positive
targets: [positive, negative]
classifier: bundled:sentiment
label: ${.target}
instruction: "The following text is very ${.target}."
