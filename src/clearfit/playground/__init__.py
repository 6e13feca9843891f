"""A local page on which small networks learn, trained by the same engine as real models."""

from clearfit.playground.run import Run

__all__ = ["Run"]
