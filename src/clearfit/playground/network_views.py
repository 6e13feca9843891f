"""What the network view is sent to draw."""

from clearfit.errors import InputError
from clearfit.playground import maps, views
from clearfit.playground.datasets import DATASETS
from clearfit.playground.features import FEATURES, inputs_at
from clearfit.playground.run import Run
from clearfit.playground.settings import MAX_LAYERS, MAX_NEURONS, Settings
from clearfit.playground.upload import MAX_FILE_BYTES
from clearfit.playground.views import View
from clearfit.trace.blocks import Paragraph
from clearfit.trace.network_trace import NetworkTrace
from clearfit.trace.render.html import unstyled
from clearfit.trace.working import Stage, Working

TRACE_DIGITS = 5
# The most that a weight can be set to by hand: far beyond any that training reaches.
MAX_WEIGHT = 1000
_OFFERED = ("circle", "xor", "blobs", "spiral", "plane", "hills")


def catalogue() -> View:
    return views.common_catalogue(Settings(), _OFFERED) | {
        "features": [
            {"name": name, "title": feature.title, "map": maps.feature_map(name)}
            for name, feature in FEATURES.items()
        ],
        "max_layers": MAX_LAYERS,
        "max_neurons": MAX_NEURONS,
        "max_file_bytes": MAX_FILE_BYTES,
    }


def scene(run: Run) -> View:
    name = run.settings.dataset
    dataset = DATASETS.get(name)
    unused = {
        "classes": dataset is None or dataset.classes is not None,
        "noise": dataset is None,
        "loss": not run.points.classes,
    }
    # Points that came from the linear view.
    visitor = dataset and name not in _OFFERED and views.thumbnail(name, dataset.title, run.points)
    return views.common_scene(run) | {
        "unused": [name for name, is_unused in unused.items() if is_unused],
        "visitor": visitor,
    }


def frame(run: Run) -> View:
    model, gradients = run.model, run.gradients()
    return views.common_frame(run) | {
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
        point = int(run.losses()[: run.cut].argmax())
    if point >= len(run.points.targets):
        raise InputError("There is no such point.")
    x = inputs_at(run.points.coordinates[[point]], run.settings.features)
    loss = run.model.architecture.loss
    trace = run.network.trace(x, run.points.targets[point], loss, run.settings.learning_rate)
    return {
        "point": point,
        "weight_gradients": [matrix.tolist() for matrix in trace.weight_gradients],
        "stages": [
            _stage(trace, stage, run.settings) for stage in Working(trace, TRACE_DIGITS).stages()
        ],
    }


def _stage(trace: NetworkTrace, stage: Stage, settings: Settings) -> View:
    """`values` and `deltas` hold what is known by this stage, by column of the diagram."""
    depth = len(trace.deltas)
    reached = stage.layer if stage.kind == "forward" else depth
    returned = {"backward": stage.layer, "update": 1}.get(stage.kind, depth + 1)
    opening = [Paragraph(trace.setting())] if (stage.kind, stage.layer) == ("forward", 1) else []
    if stage.kind == "update":
        opening = [Paragraph(_unlike_training(settings))]
    return {
        "title": stage.title.replace(", layer", ""),
        "html": unstyled([*opening, *stage.blocks]),
        "direction": stage.kind,
        "layers": list(range(depth)) if stage.kind == "update" else [stage.layer - 1],
        "values": [values.tolist() for values in [trace.x, *trace.activations[:reached]]],
        "deltas": [None] * returned + [deltas.tolist() for deltas in trace.deltas[returned - 1 :]],
    }


def _unlike_training(settings: Settings) -> str:
    extras = {
        f"takes the mean gradient of {settings.batch_size} points": settings.batch_size > 1,
        "adds momentum from earlier steps": settings.optimiser == "momentum",
        "lets Adam rescale each step": settings.optimiser == "adam",
        "applies the penalties": settings.l1 or settings.l2,
        "drops neurons at random": settings.dropout,
    }
    text = "This is a plain gradient step on this point alone, and it is not applied."
    used = [phrase for phrase, is_used in extras.items() if is_used]
    return f"{text} Training differs: it {', and '.join(used)}." if used else text
