temperature: 0.78
top_k: 24
