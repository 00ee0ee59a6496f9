top_p: 1.0
