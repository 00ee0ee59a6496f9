steps: 500
