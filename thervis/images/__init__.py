"""Files to arrays and back: photos and thermal frames."""
