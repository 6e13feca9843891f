"""Reads format version 1, which stored the fields of internal classes, into today's records.

Each function takes the fields of one class of that version. Objects are rebuilt from the inside
out, so the fields that hold other objects have been converted already. A class with no function
here is a record of the same name and fields today.
"""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from clearfit.formats.records import Fields, make_record

# The networks' standardised inputs were held within this.
_INPUT_LIMIT = 1e6
_MOMENTS = ("weight", "mean", "squares", "gram", "target_mean", "target_squares", "cross")
_TOTAL = re.compile(r"(?i)^\s*(?:grand )?(?:totals?|sum):?\s*$")


def upgrade(name: str, fields: Fields) -> Any:
    return _UPGRADES[name](fields) if name in _UPGRADES else make_record(name, fields)


def _make(name: str, /, **fields: Any) -> Any:
    return make_record(name, fields)


def _engine_model(fields: Fields) -> Fields:
    """Only MLPs held one. Each layer had its biases as a last row."""
    layers = _make(
        "Layers",
        weights=[layer[:-1] for layer in fields["layers"]],
        biases=[layer[-1] for layer in fields["layers"]],
        **{name: fields[name] for name in ("activations", "centre", "scale")},
    )
    return {"layers": layers, "loss": fields["loss"], "power": 1.5}


def _mlp(name: str, fields: Fields) -> Any:
    for old, new in [
        ("_target_centre", "target_centre_"),
        ("_target_scale", "target_scale_"),
        ("_is_multilabel", "multilabel_"),
    ]:
        if old in fields:
            fields[new] = fields.pop(old)
    trainer, progress, served = (fields.pop(part) for part in ("_trainer", "_progress", "_model"))
    trained, mass, decay = trainer.pop("model"), trainer.pop("average_mass"), fields["averaging"]
    if mass and decay:
        # The mass was 1 − decay^updates, over the updates since the average began.
        updates = math.log1p(-mass) / math.log(decay) if mass < 1 else math.inf
        trainer |= {"averaging": decay, "average_start": max(0, trainer["updates"] - updates)}
    else:
        trainer["average"] = None
    curves = progress.pop("curves")
    progress["best_epoch"] *= progress.pop("best_model") is not None
    state = _make(
        "MLPTrainingState",
        trainer=_make("TrainerState", **trained, **trainer),
        plateau=_make("Plateau", **progress),
    )
    history = {name: np.array(curve) for name, curve in curves.items()}
    layers = (served or trained)["layers"]
    return _make(name, **fields, layers_=layers, history_=history, training_state_=state)


def _online(name: str, fields: Fields) -> Any:
    stream, updates = fields.pop("_stream"), fields.pop("_updates")
    if name == "Perceptron":
        fields["mistakes_"] = updates
    if seen := stream.pop("seen"):
        count, stored, *sums = seen
        moments = _make("Moments", **dict(zip(_MOMENTS, sums, strict=True)))
        seen = _make("RowsSeen", count=count, stored=stored, moments=moments)
    models, pasts = stream.pop("averaging") or (None, None)
    state = _make("OnlineState", seen=seen, models=models, pasts=pasts, **stream)
    return _make(name, **fields, training_state_=state)


def _levels(fields: Fields) -> Any:
    import polars as pl

    fields["labels"] = pl.Series(values=fields["labels"], dtype=pl.String)
    if fields["part"] != "text":
        return _make("Codes", **fields | {"keys": np.array(fields["keys"], np.float64)})
    del fields["part"]
    return _make("Levels", **fields | {"keys": pl.Series(values=fields["keys"], dtype=pl.String)})


def _encoder(fields: Fields) -> Any:
    numbers, products, dense = fields.pop("numbers"), fields.pop("products"), []
    if numbers:
        parts = {name: np.array([number[name] for number in numbers]) for name in numbers[0]}
        columns, is_date = parts.pop("column").tolist(), parts.pop("date")
        dense.append(_make("Numbers", columns=columns, is_date=is_date, **parts))
    if products:
        factors, scale = ([product[name] for product in products] for name in ("factors", "scale"))
        dense.append(_make("Products", numbers=dense[0], factors=factors, scale=np.array(scale)))
    return _make("Encoder", dense=dense, index=fields.pop("levels"), sparse=[], **fields)


def _linear_predictor(fields: Fields) -> Callable[[Any], Any]:
    parts = {"intercept": fields["intercept_"], "history": fields["history_"]}
    return lambda encoder: _make("Predictor", coef=fields["coef_"].T, **parts)


def _network_predictor(fields: Fields, encoder: Any) -> Any:
    """Its networks read every feature as a number, the levels too."""
    from scipy.sparse import eye_array

    members, inputs = fields["networks"], fields["inputs"]
    limit, levels = np.full(encoder.width, _INPUT_LIMIT), encoder.width - encoder.dense_width
    steepness, scores = inputs.pop("slope"), len(members[0]["biases"][-1])
    projection = eye_array(levels, dtype=np.float32, format="csr") if levels else None
    return _make(
        "Predictor",
        coef=np.zeros((encoder.width, scores)),
        intercept=np.full(scores, fields["target_centre"]),
        history=members[0]["history_"],
        networks=[_layers(member) for member in members],
        shares=[member["share"] * fields["target_scale"] for member in members],
        inputs=_make(
            "InputMap", low=-limit, high=limit, steepness=steepness, projection=projection, **inputs
        ),
        lowest=fields["lowest"],
        highest=fields["highest"],
    )


def _layers(member: Fields) -> Any:
    activations = [member["activation"]] * (len(member["weights"]) - 1) + [member["output"]]
    parts = {name: member[name] for name in ("weights", "biases")}
    return _make("Layers", activations=activations, **parts)


def _table_model(fields: Fields) -> Any:
    scale, sizes, encoder = fields.pop("scale"), fields.pop("error_sizes"), fields["encoder"]
    log_shift = scale["shift"] if scale["log"] else None
    if fields.pop("task") == "classification":
        objective = _make("Objective", name="log_loss", class_count=len(fields["classes_"]))
    else:
        objective = _make("Objective", log_shift=log_shift, lowest=0.0 if scale["log"] else -np.inf)
    texts = (step.keys for step in encoder.index if not isinstance(step.keys, np.ndarray))
    has_total = any(_TOTAL.match(key) for keys in texts for key in keys)
    fields |= {
        "objective": objective,
        "schema": replace(fields["schema"], total_is_level=has_total),
        "predictor": fields["predictor"](encoder),
        "intervals": sizes and _make("Intervals", sizes=sizes, log_shift=log_shift),
    }
    return make_record("TableModel", fields)


# Those that become a `dict` are taken apart by the object that holds them. A predictor becomes a
# function of its model's encoder.
_UPGRADES: dict[str, Callable[[Fields], Any]] = {
    **dict.fromkeys(["Trainer", "Progress", "Number", "Product"], dict),
    **dict.fromkeys(["TargetScale", "Member", "NetworkInputs"], dict),
    **{name: partial(_mlp, name) for name in ("MLPClassifier", "MLPRegressor")},
    **{name: partial(_online, name) for name in ("SGDClassifier", "SGDRegressor", "Perceptron")},
    "Model": _engine_model,
    "Levels": _levels,
    "Encoder": _encoder,
    "LinearPredictor": _linear_predictor,
    "NetworkPredictor": lambda fields: partial(_network_predictor, fields),
    "TableModel": _table_model,
}
