"""Model cards, weight files and run folders."""
