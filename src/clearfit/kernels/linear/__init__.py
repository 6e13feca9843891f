"""Compiled passes for linear models."""
