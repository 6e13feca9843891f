"""Table in, model out: split, choose, compare, save, load, export."""
