_target_: dabexp.methods.ask_again.AskAgain
_presets_: ask_again
name: ask_again
_space_:  # what `dabexp tune` searches
  all:
    temperature: {low: 0.3, high: 1.0}
    min_p: {low: 0.01, high: 0.2, log: true}
