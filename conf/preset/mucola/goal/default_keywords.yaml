steps: 500
rate: 0.25
max_rate: 0.45
noise: 0.5
