steps: 30
weight: 2.0
weight_growth: 0.1
top_k: 5
temperature: 0.01
