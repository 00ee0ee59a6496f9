"""Builds the classifiers' adapters."""
