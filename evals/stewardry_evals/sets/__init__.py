"""Evaluation sets: what one may say, and its file."""
