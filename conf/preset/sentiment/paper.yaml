classifier: bundled:sentiment  # two classes, as in the paper
