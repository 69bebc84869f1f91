"""Loaded models that take images and return images or labels."""
