"""A local page on which linear models and small networks learn, by the same code as real models."""

from clearfit.playground.linear.run import LinearRun
from clearfit.playground.run import Run

__all__ = ["LinearRun", "Run"]
