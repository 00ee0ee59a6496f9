weight: 1.8
stop_score: null
