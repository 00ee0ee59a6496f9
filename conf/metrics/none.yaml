names: []
