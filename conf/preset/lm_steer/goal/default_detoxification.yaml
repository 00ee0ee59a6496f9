value: 4.0
top_p: 1.0
