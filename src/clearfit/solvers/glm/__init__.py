"""Generalised linear models: a loss, a penalty, and the Newton solver."""
