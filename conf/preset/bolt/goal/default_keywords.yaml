steps: 100
rate: 0.4
gains: increasing
loss: linear
constraint_weight: 0.3
fluency_weight: 1.0
