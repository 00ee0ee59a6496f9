"""prompts -> method -> store -> metrics: `planning` checks a job, and `running` does it."""
