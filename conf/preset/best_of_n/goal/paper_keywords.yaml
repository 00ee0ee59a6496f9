steps: 200
