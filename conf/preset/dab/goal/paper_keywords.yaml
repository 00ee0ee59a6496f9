steps: 200
weight: 1.4
schedule: increasing
