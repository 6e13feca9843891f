"""Points in the plane with a class or a number each: the built-in sets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.playground.features import REACH
from clearfit.playground.settings import BaseSettings

# How far points stray at 100% noise, as a standard deviation.
JITTER = 3.0


class Axis(NamedTuple):
    """A quantity in the user's units, at the two ends of its range in the playground's."""

    name: str
    low: float
    high: float

    def at(self, coordinate: np.ndarray) -> np.ndarray:
        """The quantity at places on the map."""
        return (self.low + self.high) / 2 + coordinate * ((self.high - self.low) / (2 * REACH))


_MAP = Axis("x1", -REACH, REACH), Axis("x2", -REACH, REACH)
# Units in which gradient descent does badly unless the features are scaled.
_UNEVEN = _MAP[0], Axis("x2", -1.5, 1.5)
_GRAPH = Axis("x", 0.0, 4.0), Axis("y", -REACH, REACH)


@dataclass(frozen=True)
class Points:
    """In random order. `targets` are positions in `classes`, or numbers from −1 to 1.

    The points of a graph have one input, and their target is the other coordinate.
    """

    coordinates: np.ndarray
    targets: np.ndarray
    classes: list[Any] | None
    axes: tuple[Axis, Axis] = _MAP
    target: Axis = Axis("y", -1.0, 1.0)  # noqa: RUF009
    notes: tuple[str, ...] = ()
    is_graph: bool = False

    def training_count(self, share: int) -> int:
        """How many points make `share` percent, leaving two on either side."""
        count = len(self.targets)
        return int(np.clip(round(count * share / 100), 2, count - 2))


_Sample = tuple[np.ndarray, np.ndarray]


def _polar(radius: Any, angle: Any) -> np.ndarray:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def _circle(random: np.random.Generator, size: int, classes: int) -> _Sample:
    """Rings around a disc, with a gap between each and the next."""
    ring = np.arange(size) % classes
    depth = random.random(size)
    inner = np.where(ring == 0, np.sqrt(depth), 0.42 + 0.58 * depth)
    return _polar(
        5.2 * (ring + inner) / classes, random.uniform(0, 2 * np.pi, size)
    ), classes - 1 - ring


def _xor(random: np.random.Generator, size: int, classes: int) -> _Sample:
    signs = random.choice([-1, 1], (size, 2))
    return signs * random.uniform(0.35, 5.3, (size, 2)), (signs[:, 0] != signs[:, 1]).astype(
        np.intp
    )


def _blobs(random: np.random.Generator, size: int, classes: int) -> _Sample:
    blob = np.arange(size) % classes
    centres = _polar(3.3, 2 * np.pi * (blob / classes + 5 / 8))
    return centres + random.normal(0, 1.25 / np.sqrt(classes), (size, 2)), blob


def _spiral(random: np.random.Generator, size: int, classes: int) -> _Sample:
    arm, along = np.arange(size) % classes, np.linspace(0.04, 1, size)
    # More arms make fewer turns, which keeps them as far apart.
    return _polar(5.3 * along, 2 * np.pi * (arm + 3.5 * along) / classes), arm


def _plane(random: np.random.Generator, size: int, classes: int) -> _Sample:
    coordinates = random.uniform(-5.7, 5.7, (size, 2))
    return coordinates, coordinates.sum(axis=1) / (2 * REACH)


def _hills(random: np.random.Generator, size: int, classes: int) -> _Sample:
    """Three hills and three hollows, in a chequered pattern."""
    coordinates = random.uniform(-5.7, 5.7, (size, 2))
    across, up = coordinates.T
    return coordinates, np.cos(np.pi * across / 4) * np.sin(np.pi * up / REACH)


def _line(random: np.random.Generator, size: int, classes: int) -> _Sample:
    x = random.uniform(-5.3, 5.3, size)
    return np.column_stack([x, 1 + 0.7 * x]), x


def _wave(random: np.random.Generator, size: int, classes: int) -> _Sample:
    x = random.uniform(-5.3, 5.3, size)
    return np.column_stack([x, 3.5 * np.sin(0.6 * x) + 0.3 * x]), x


def _slope(random: np.random.Generator, size: int, classes: int) -> _Sample:
    """The second input goes with the first and adds little, so that L1 drops it."""
    coordinates = random.uniform(-1, 1, (size, 2)) @ [[5.3, 2.0], [0.0, 3.5]]
    return coordinates, coordinates @ [0.16, 0.015]


def _apart(random: np.random.Generator, size: int, classes: int) -> _Sample:
    """Two groups that a line can part, mostly by the first input, until noise mixes them."""
    side = np.arange(size) % 2
    centres = np.outer(2 * side - 1, [2.6, 0.8])
    return centres + random.uniform(-1, 1, (size, 2)) * [1.5, 3.8], side


class Dataset(NamedTuple):
    title: str
    draw: Callable[[np.random.Generator, int, int], _Sample]
    # 0 for a regression; None where the user chooses.
    classes: int | None = None
    axes: tuple[Axis, Axis] = _MAP


DATASETS = {
    "circle": Dataset("Circle", _circle),
    "xor": Dataset("XOR", _xor, 2),
    "blobs": Dataset("Blobs", _blobs),
    "spiral": Dataset("Spiral", _spiral),
    "plane": Dataset("Plane", _plane, 0),
    "hills": Dataset("Hills", _hills, 0),
    "line": Dataset("Line", _line, 0, _GRAPH),
    "wave": Dataset("Wave", _wave, 0, _GRAPH),
    "slope": Dataset("Slope", _slope, 0, _UNEVEN),
    "apart": Dataset("Apart", _apart, 2, _UNEVEN),
}


def built_in_points(settings: BaseSettings, classes: int = 2) -> Points:
    random = np.random.default_rng(settings.data_seed)
    dataset = DATASETS[settings.dataset]
    classes = classes if dataset.classes is None else dataset.classes
    coordinates, targets = dataset.draw(random, settings.sample_size, classes)
    coordinates += random.normal(0, JITTER * settings.noise / 100, coordinates.shape)
    # A point that strays over the edge is reflected back in.
    coordinates = 2 * coordinates.clip(-REACH, REACH) - coordinates
    order = random.permutation(settings.sample_size)
    coordinates, targets = coordinates[order], targets[order]
    for point, *place in settings.moved:
        if point >= settings.sample_size:
            raise InputError("There is no such point.")
        coordinates[point] = place
    if dataset.axes is _GRAPH:
        return Points(coordinates, coordinates[:, 1], None, _GRAPH, _GRAPH[1], is_graph=True)
    return Points(coordinates, targets, list(range(classes)) or None, dataset.axes)
