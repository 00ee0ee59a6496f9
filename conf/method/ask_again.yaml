_target_: dabexp.methods.ask_again.AskAgain
_presets_: ask_again
name: ask_again
