threshold: 3.0  # a probability of 0.95. Every method stops there
