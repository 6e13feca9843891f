"""Compiled loops and vector code; the only importer of Numba."""
