"""One module for each format that blocks can take."""
