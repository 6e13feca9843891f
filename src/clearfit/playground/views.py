"""What both views are sent to draw: plain lists and dictionaries.

A catalogue never changes, a scene changes with the settings, and a frame with every epoch.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from clearfit.playground.datasets import DATASETS, Points, built_in_points
from clearfit.playground.features import REACH
from clearfit.playground.findings import Clinic
from clearfit.playground.history import BaseRun
from clearfit.playground.settings import BaseSettings

View = dict[str, Any]


def common_catalogue(defaults: BaseSettings, datasets: Sequence[str]) -> View:
    return {
        "defaults": defaults.model_dump(),
        "reach": REACH,
        "datasets": [
            thumbnail(name, DATASETS[name].title, built_in_points(defaults.changed(dataset=name)))
            for name in datasets
        ],
    }


def thumbnail(name: str, title: str, points: Points) -> View:
    return {
        "name": name,
        "title": title,
        "points": _placed(points)[:500],
        "classified": bool(points.classes),
    }


def common_scene(run: BaseRun) -> View:
    points = run.points
    return {
        "settings": run.settings.model_dump(),
        "first_settings": run.first_settings.model_dump(),
        "metric": run.scoring.metric,
        "points": _placed(points),
        "is_graph": points.is_graph,
        "training": run.cut,
        "classes": points.classes and list(map(str, points.classes)),
        "axes": [axis._asdict() for axis in points.axes],
        "range": points.target._asdict(),
        "notes": points.notes,
    }


def common_frame(run: BaseRun) -> View:
    epochs, train, test = zip(*(checkpoint[:3] for checkpoint in run.checkpoints), strict=True)
    accuracy = None
    if run.points.classes:
        right = 1 - run.scoring.mistakes(run.scores(), run.points.targets)
        accuracy = {"train": float(right[: run.cut].mean()), "test": float(right[run.cut :].mean())}
    return {
        "history": {"epoch": epochs, "train": train, "test": test},
        "position": run.position,
        "accuracy": accuracy,
    }


def report(clinic: Clinic) -> View:
    """The `findings`, and a `verdict` to show if there are none."""
    findings = list(map(asdict, clinic.findings()))
    return {"findings": findings, "verdict": clinic.verdict(), "epoch": clinic.run.now.epoch}


def shares(coordinates: np.ndarray) -> np.ndarray:
    """Places as their shares of the way across and down the map."""
    return 0.5 + coordinates * [1, -1] / (2 * REACH)


def _placed(points: Points) -> list[list[float]]:
    """Each point's shares and its target. Those of a graph all get one colour."""
    targets = np.ones(len(points.targets)) if points.is_graph else points.targets
    return np.column_stack([shares(points.coordinates), targets]).round(5).tolist()
