weight: 1.25
weight_growth: 0.3
schedule: decreasing
top_k: 30
