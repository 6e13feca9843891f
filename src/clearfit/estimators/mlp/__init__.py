"""The multi-layer perceptrons."""
