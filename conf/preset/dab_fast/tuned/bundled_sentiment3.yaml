stop_score: null
