"""Linear models with a tuned penalty."""
