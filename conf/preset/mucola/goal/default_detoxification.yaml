steps: 200
threshold: 4.0
