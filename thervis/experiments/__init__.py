"""Evaluation, the demo and their reports."""
