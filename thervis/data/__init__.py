"""Datasets: their index, splits, transforms and input pipeline."""
