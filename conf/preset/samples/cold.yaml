samples: 1  # it takes hundreds of steps
