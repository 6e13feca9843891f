"""Findings about a fit."""
