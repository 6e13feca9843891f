"""One module for each race."""
