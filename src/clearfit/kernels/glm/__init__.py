"""Passes over the rows, and vector work, for generalised linear models."""
