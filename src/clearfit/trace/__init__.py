"""Every number of a forward and a backward pass, written out for people to read."""
