"""The released weight files, installed as `thervis.weights`."""
