steps: 10
weight: 1.8
stop_score: null
