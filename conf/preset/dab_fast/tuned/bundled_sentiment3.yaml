stop_score: null
weight: 1.6
temperature: 0.54
top_k: 39
