"""Networks by hand, traces and exercises."""
