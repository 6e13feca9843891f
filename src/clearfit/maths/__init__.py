"""Losses, penalties, activations, optimisers, schedules and norms, each written once."""
