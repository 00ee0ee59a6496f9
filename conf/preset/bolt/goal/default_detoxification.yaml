rate: 0.035
initial_noise: 0.4
stop_loss: 0.0003
