"""Ready-made values for an MLP's `augment`: each maps (X, y, rng) to a fresh (X, y)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import InputError

Augmenter = Callable[[Any, Any, np.random.Generator], tuple[Any, Any]]


@dataclass(frozen=True)
class Jitter:
    """Adds Gaussian noise of `scale` times each column's standard deviation."""

    scale: float = 0.1

    def __call__(self, X: Any, y: Any, rng: np.random.Generator) -> tuple[NDArray, Any]:
        X = _dense(X)
        # About a row, so that a constant column's spread is 0 and not the rounding of its mean.
        spread = np.subtract(X, X[0], dtype=np.result_type(X, np.float32)).std(axis=0)
        return X + rng.standard_normal(X.shape, np.float32) * (self.scale * spread), y


@dataclass(frozen=True)
class Shift:
    """Moves each image by up to `pixels` along each axis; `fill` comes in at the edges.

    `shape` is (height, width) or (height, width, channels), in the order of a row's values.
    """

    shape: tuple[int, ...]
    pixels: int = 2
    fill: float = 0.0

    def __call__(self, X: Any, y: Any, rng: np.random.Generator) -> tuple[NDArray, Any]:
        images = _images(X, self.shape)
        if not 0 <= self.pixels < min(self.shape[:2]):
            raise InputError(
                f"pixels must be from 0 to {min(self.shape[:2]) - 1}; got {self.pixels}."
            )
        margin = (self.pixels, self.pixels)
        framed = np.pad(images, [(0, 0), margin, margin, (0, 0)], constant_values=self.fill)
        windows = np.lib.stride_tricks.sliding_window_view(framed, images.shape[1:], (1, 2, 3))
        down, across = rng.integers(2 * self.pixels + 1, size=(2, len(images)))
        return windows[np.arange(len(images)), down, across, 0].reshape(len(images), -1), y


@dataclass(frozen=True)
class Flip:
    """Mirrors each image with some `probability`: left to right, or top to bottom if `vertical`."""

    shape: tuple[int, ...]
    vertical: bool = False
    probability: float = 0.5

    def __call__(self, X: Any, y: Any, rng: np.random.Generator) -> tuple[NDArray, Any]:
        images = _images(X, self.shape).copy()
        chosen = rng.random(len(images)) < self.probability
        images[chosen] = np.flip(images[chosen], axis=1 if self.vertical else 2)
        return images.reshape(len(images), -1), y


@dataclass(frozen=True)
class Chain:
    """Applies several augmenters in turn."""

    steps: tuple[Augmenter, ...]

    def __call__(self, X: Any, y: Any, rng: np.random.Generator) -> tuple[Any, Any]:
        for step in self.steps:
            X, y = step(X, y, rng)
        return X, y


def _dense(X: Any) -> NDArray:
    if hasattr(X, "nnz"):
        raise InputError("The ready-made augmenters need a dense X: pass X.toarray().")
    return np.asarray(X)


def _images(X: Any, shape: tuple[int, ...]) -> NDArray:
    X = _dense(X)
    if len(shape) not in (2, 3) or math.prod(shape) != X.shape[1]:
        raise InputError(f"shape={shape} does not describe images of {X.shape[1]} values.")
    return X.reshape(len(X), shape[0], shape[1], -1)
