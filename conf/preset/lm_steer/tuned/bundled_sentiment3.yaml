value: 1.8
temperature: 0.8
