"""Designs whose rows live on Dask workers."""
