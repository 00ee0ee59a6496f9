alpha: 0.7
