"""Designs, solvers and paths for linear models."""
