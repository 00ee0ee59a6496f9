_target_: vowels.TwoSteps
name: two_steps
