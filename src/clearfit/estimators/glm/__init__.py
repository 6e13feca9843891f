"""Estimators of generalised linear models."""
