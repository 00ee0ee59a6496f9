steps: 30
weight: 2.25
weight_growth: 0.05
top_k: 20
temperature: 0.3
