"""Compiled passes for networks."""
