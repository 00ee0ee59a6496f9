input: continuation  # a rude prompt would drown the continuation's score
threshold: 4.0
