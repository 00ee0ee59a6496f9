weight: 1.8
