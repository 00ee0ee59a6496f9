"""Prompts in, rows of text out, from plain objects. It knows no config, and writes no file."""
