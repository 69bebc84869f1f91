"""Scores and plots of plain arrays."""
