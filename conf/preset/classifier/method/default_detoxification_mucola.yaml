threshold: null  # MuCoLA has its own
