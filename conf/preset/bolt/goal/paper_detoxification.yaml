initial_noise: 0.7
stop_loss: 0.0003
