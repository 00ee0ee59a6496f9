"""A model in memory, steered from Python. It writes no file."""
