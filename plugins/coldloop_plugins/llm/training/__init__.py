"""Teaches a language model to act as an expert controller does."""
