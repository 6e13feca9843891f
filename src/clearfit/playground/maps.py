"""Heat maps of a model over the plane, one byte for each pixel.

A byte is a hue times `LEVELS`, plus a strength. The hue is a class, or 0 for a negative number and
1 for a positive one.
"""

import base64
import functools

import numpy as np

from clearfit.network.model import Model
from clearfit.playground.features import REACH, inputs_at

LEVELS = 32
OUTPUT_SIDE = 160
NEURON_SIDE = 40


def pixels(side: int) -> np.ndarray:
    """The coordinates of the centre of each pixel, row by row from the top."""
    centres = (np.arange(side) + 0.5) * (2 * REACH / side) - REACH
    across, up = np.meshgrid(centres, -centres)
    return np.column_stack([across.ravel(), up.ravel()])


@functools.lru_cache(maxsize=16)
def _grid(side: int, features: tuple[str, ...]) -> np.ndarray:
    return inputs_at(pixels(side), features)


def signed_map(values: np.ndarray) -> str:
    """Of numbers from −1 to 1."""
    return _text(_signed(values))


def output_map(model: Model, features: tuple[str, ...]) -> str:
    outputs = model.predict(_grid(OUTPUT_SIDE, features))
    if (classes := outputs.shape[1]) == 1:
        return signed_map(_centred(outputs, model.architecture.activations[-1]))
    winners = outputs.argmax(axis=1)
    lead = (np.take_along_axis(outputs, winners[:, None], 1)[:, 0] * classes - 1) / (classes - 1)
    return _text(_codes(winners, lead))


def neuron_maps(model: Model, features: tuple[str, ...]) -> str:
    """One map after another, layer by layer. One of several classes is drawn in its own colour."""
    grid, maps = _grid(NEURON_SIDE, features), []
    for layer, activation in enumerate(model.architecture.activations, 1):
        values = model.predict(grid, layer).T
        if activation == "softmax":
            maps.append(_codes(np.arange(len(values))[:, None], values))
        else:
            maps.append(_signed(_within_one(_centred(values, activation))))
    return _text(np.concatenate(maps))


def feature_map(name: str) -> str:
    return signed_map(_within_one(_grid(NEURON_SIDE, (name,)).T))


def _centred(values: np.ndarray, activation: str) -> np.ndarray:
    return 2 * values - 1 if activation == "sigmoid" else values


def _within_one(maps: np.ndarray) -> np.ndarray:
    return maps / np.maximum(1.0, np.abs(maps).max(axis=1, keepdims=True))


def _signed(values: np.ndarray) -> np.ndarray:
    return _codes(values > 0, np.abs(values))


def _codes(hues: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    levels = (strengths.clip(0, 1) * (LEVELS - 1) + 0.5).astype(np.uint8)
    return hues.astype(np.uint8) * np.uint8(LEVELS) + levels


def _text(codes: np.ndarray) -> str:
    return base64.b64encode(codes.tobytes()).decode()
