"""The ensemble of networks."""
