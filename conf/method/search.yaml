_target_: dabexp.methods.search.Search
_presets_: search
name: search
_space_:  # what `dabexp tune` searches
  all:
    weight: {low: 0.6, high: 2.5}
    temperature: {low: 0.1, high: 1.0, log: true}
    min_p: {low: 0.01, high: 0.2, log: true}
  keywords:
    weight: [1.2]  # they give no token bias
    token_cost: {low: 0.01, high: 0.1, log: true}
