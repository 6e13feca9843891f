"""Read a file, then type and encode its columns."""
