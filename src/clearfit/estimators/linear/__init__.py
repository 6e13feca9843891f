"""Least-squares and online estimators."""
