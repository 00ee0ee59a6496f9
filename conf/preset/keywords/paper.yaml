divisor: 20  # the released loss is a mean over 20 chains
