_target_: dabexp.methods.mask.Mask
_presets_: mask
name: mask
