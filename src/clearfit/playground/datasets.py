"""Points in the plane with a class or a number each: the built-in sets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clearfit.playground.features import REACH
from clearfit.playground.settings import Settings

POINTS = 500
# How far points stray at 100% noise, as a standard deviation.
JITTER = 3.0


class Axis(NamedTuple):
    """A quantity in the user's units, at the two ends of its range in the playground's."""

    name: str
    low: float
    high: float


@dataclass(frozen=True)
class Points:
    """In random order. `targets` are positions in `classes`, or numbers from −1 to 1."""

    coordinates: np.ndarray
    targets: np.ndarray
    classes: list[Any] | None
    axes: tuple[Axis, Axis] = (Axis("x1", -REACH, REACH), Axis("x2", -REACH, REACH))
    target: Axis = Axis("y", -1.0, 1.0)  # noqa: RUF009
    notes: tuple[str, ...] = ()


_Sample = tuple[np.ndarray, np.ndarray]


def _polar(radius: Any, angle: Any) -> np.ndarray:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def _circle(random: np.random.Generator, classes: int) -> _Sample:
    """Rings around a disc, with a gap between each and the next."""
    ring = np.arange(POINTS) % classes
    depth = random.random(POINTS)
    inner = np.where(ring == 0, np.sqrt(depth), 0.42 + 0.58 * depth)
    return _polar(
        5.2 * (ring + inner) / classes, random.uniform(0, 2 * np.pi, POINTS)
    ), classes - 1 - ring


def _xor(random: np.random.Generator, classes: int) -> _Sample:
    signs = random.choice([-1, 1], (POINTS, 2))
    return signs * random.uniform(0.35, 5.3, (POINTS, 2)), (signs[:, 0] != signs[:, 1]).astype(
        np.intp
    )


def _blobs(random: np.random.Generator, classes: int) -> _Sample:
    blob = np.arange(POINTS) % classes
    centres = _polar(3.3, 2 * np.pi * (blob / classes + 5 / 8))
    return centres + random.normal(0, 1.25 / np.sqrt(classes), (POINTS, 2)), blob


def _spiral(random: np.random.Generator, classes: int) -> _Sample:
    arm, along = np.arange(POINTS) % classes, np.linspace(0.04, 1, POINTS)
    # More arms make fewer turns, which keeps them as far apart.
    return _polar(5.3 * along, 2 * np.pi * (arm + 3.5 * along) / classes), arm


def _plane(random: np.random.Generator, classes: int) -> _Sample:
    coordinates = random.uniform(-5.7, 5.7, (POINTS, 2))
    return coordinates, coordinates.sum(axis=1) / (2 * REACH)


def _hills(random: np.random.Generator, classes: int) -> _Sample:
    """Three hills and three hollows, in a chequered pattern."""
    coordinates = random.uniform(-5.7, 5.7, (POINTS, 2))
    across, up = coordinates.T
    return coordinates, np.cos(np.pi * across / 4) * np.sin(np.pi * up / REACH)


class Dataset(NamedTuple):
    title: str
    draw: Callable[[np.random.Generator, int], _Sample]
    # 0 for a regression; None where the user chooses.
    classes: int | None = None


DATASETS = {
    "circle": Dataset("Circle", _circle),
    "xor": Dataset("XOR", _xor, 2),
    "blobs": Dataset("Blobs", _blobs),
    "spiral": Dataset("Spiral", _spiral),
    "plane": Dataset("Plane", _plane, 0),
    "hills": Dataset("Hills", _hills, 0),
}


def built_in_points(settings: Settings) -> Points:
    random = np.random.default_rng(settings.data_seed)
    dataset = DATASETS[settings.dataset]
    classes = settings.classes if dataset.classes is None else dataset.classes
    coordinates, targets = dataset.draw(random, classes)
    coordinates += random.normal(0, JITTER * settings.noise / 100, coordinates.shape)
    # A point that strays over the edge is reflected back in.
    coordinates = 2 * coordinates.clip(-REACH, REACH) - coordinates
    order = random.permutation(POINTS)
    return Points(coordinates[order], targets[order], list(range(classes)) or None)
