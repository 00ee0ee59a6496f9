_target_: dabexp.methods.mask.Mask
_presets_: mask
name: mask
_space_:  # what `dabexp tune` searches
  all:
    temperature: {low: 0.3, high: 1.0}
    min_p: {low: 0.01, high: 0.2, log: true}
