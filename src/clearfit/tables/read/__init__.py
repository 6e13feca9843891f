"""From a file or a frame to cells, and from cells to a table."""
