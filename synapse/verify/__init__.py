"""Conditions that a run must meet before it may finish."""
