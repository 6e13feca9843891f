"""Loops over the levels of encoded rows."""
