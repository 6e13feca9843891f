"""Least squares, with and without penalties."""
