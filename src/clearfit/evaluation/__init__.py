"""Objectives, metrics, splits and intervals."""
