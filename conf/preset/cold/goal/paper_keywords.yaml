alpha: 0.5
