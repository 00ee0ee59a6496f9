steps: 200
threshold: 5.0
