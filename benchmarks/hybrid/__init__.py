"""Tuning and editing together, against the other ways to spend the same evaluations."""
