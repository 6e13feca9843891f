"""What the page is sent to draw: plain lists and dictionaries."""

from typing import Any

import numpy as np

from clearfit.errors import InputError
from clearfit.playground import maps
from clearfit.playground.datasets import DATASETS, Points, built_in_points
from clearfit.playground.features import FEATURES, REACH, inputs_at
from clearfit.playground.run import Run
from clearfit.playground.settings import MAX_LAYERS, MAX_NEURONS, Settings
from clearfit.playground.upload import MAX_FILE_BYTES
from clearfit.trace.blocks import Paragraph
from clearfit.trace.network_trace import NetworkTrace
from clearfit.trace.render.html import unstyled
from clearfit.trace.working import Stage, Working

View = dict[str, Any]
TRACE_DIGITS = 5


def catalogue() -> View:
    """What never changes."""
    return {
        "defaults": Settings().model_dump(),
        "datasets": [
            thumbnail(name, dataset.title, built_in_points(Settings().changed(dataset=name)))
            for name, dataset in DATASETS.items()
        ],
        "features": [
            {"name": name, "title": feature.title, "map": maps.feature_map(name)}
            for name, feature in FEATURES.items()
        ],
        "max_layers": MAX_LAYERS,
        "max_neurons": MAX_NEURONS,
        "max_file_bytes": MAX_FILE_BYTES,
    }


def thumbnail(name: str, title: str, points: Points) -> View:
    return {
        "name": name,
        "title": title,
        "points": _placed(points)[:500],
        "classified": bool(points.classes),
    }


def scene(run: Run) -> View:
    """What changes only with the settings."""
    points, dataset = run.points, DATASETS.get(run.settings.dataset)
    unused = {
        "classes": dataset is None or dataset.classes is not None,
        "noise": dataset is None,
        "loss": not points.classes,
    }
    return {
        "settings": run.settings.model_dump(),
        "unused": [name for name, is_unused in unused.items() if is_unused],
        "points": _placed(points),
        "training": len(run.training.y),
        "classes": points.classes and list(map(str, points.classes)),
        "axes": [axis._asdict() for axis in points.axes],
        "range": points.target._asdict(),
        "notes": points.notes,
    }


def frame(run: Run) -> View:
    """What changes with every epoch."""
    model, gradients = run.model, run.gradients()
    epochs, train, test = zip(*(checkpoint[:3] for checkpoint in run.checkpoints), strict=True)
    sides = {"train": run.training, "test": run.test}
    return {
        "history": {"epoch": epochs, "train": train, "test": test},
        "position": run.position,
        "accuracy": run.points.classes
        and {name: _accuracy(model.predict(rows.X), rows.y) for name, rows in sides.items()},
        "weights": [matrix.T.tolist() for matrix in model.weights],
        "biases": [vector.tolist() for vector in model.biases],
        "weight_gradients": [layer[:-1].T.tolist() for layer in gradients],
        "bias_gradients": [layer[-1].tolist() for layer in gradients],
        "output_map": maps.output_map(model, run.settings.features),
        "neuron_maps": maps.neuron_maps(model, run.settings.features),
    }


def point_trace(run: Run, point: int | None) -> View:
    """The stages of one point's pass; with no point, of the training point that is fitted worst."""
    if point is None:
        point = _worst_point(run)
    if point >= len(run.points.targets):
        raise InputError("There is no such point.")
    x = inputs_at(run.points.coordinates[[point]], run.settings.features)
    loss = run.model.architecture.loss
    trace = run.network.trace(x, run.points.targets[point], loss, run.settings.learning_rate)
    return {
        "point": point,
        "weight_gradients": [matrix.tolist() for matrix in trace.weight_gradients],
        "stages": [_stage(trace, stage) for stage in Working(trace, TRACE_DIGITS).stages()],
    }


def _stage(trace: NetworkTrace, stage: Stage) -> View:
    """`values` and `deltas` hold what is known by this stage, by column of the diagram."""
    depth = len(trace.deltas)
    reached = stage.layer if stage.kind == "forward" else depth
    returned = {"backward": stage.layer, "update": 1}.get(stage.kind, depth + 1)
    opening = [Paragraph(trace.setting())] if (stage.kind, stage.layer) == ("forward", 1) else []
    return {
        "title": stage.title.replace(", layer", ""),
        "html": unstyled([*opening, *stage.blocks]),
        "direction": stage.kind,
        "layers": list(range(depth)) if stage.kind == "update" else [stage.layer - 1],
        "values": [values.tolist() for values in [trace.x, *trace.activations[:reached]]],
        "deltas": [None] * returned + [deltas.tolist() for deltas in trace.deltas[returned - 1 :]],
    }


def _placed(points: Points) -> list[list[float]]:
    """Each point as its share of the way across and down the map, and its target."""
    shares = 0.5 + points.coordinates * [1, -1] / (2 * REACH)
    return np.column_stack([shares, points.targets]).round(5).tolist()


def _accuracy(outputs: np.ndarray, y: np.ndarray) -> float:
    chosen = outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0] > 0.5
    return float(np.mean(chosen == y[:, 0]))


def _worst_point(run: Run) -> int:
    outputs, y = run.model.predict(run.training.X), run.training.y
    targets = y if outputs.shape[1] == 1 else y == np.arange(outputs.shape[1])
    return int(np.abs(outputs - targets).sum(axis=1).argmax())
