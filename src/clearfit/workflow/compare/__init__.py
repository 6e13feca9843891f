"""Many models on the same folds of a table."""
