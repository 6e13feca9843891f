"""Findings about a fit: what is wrong, the evidence, and what to do."""
