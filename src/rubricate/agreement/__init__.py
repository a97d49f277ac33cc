"""Measure judges against labels and rewards against ratings, and distill a small judge."""
