rate: 0.087
initial_noise: 0.17
fluency_weight: 0.032
