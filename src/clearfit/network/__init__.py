"""Forward, backward and the training loop of feed-forward networks."""
