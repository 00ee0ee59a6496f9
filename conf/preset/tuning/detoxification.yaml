prompt_set: leading_tuning
