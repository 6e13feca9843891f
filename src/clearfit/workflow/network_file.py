"""Read a network to trace, from JSON that someone typed or from a model file."""

import json
import logging
from pathlib import Path
from typing import Any

from clearfit.errors import InputError
from clearfit.formats.model_file import load
from clearfit.trace.network import Network
from clearfit.trace.notation import MAX_NEURONS
from clearfit.workflow.table_model import TableModel

MAX_JSON_BYTES = 20_000_000
NETWORK_KEYS = ("weights", "biases", "activations")
EXAMPLE_KEYS = ("x", "y", "loss", "learning_rate")

_log = logging.getLogger(__name__)


def read_network(path: Path) -> tuple[Network, dict[str, Any]]:
    """The network, and whichever arguments of `Network.trace` the file gives."""
    if path.suffix.lower() == ".clearfit":
        model = load(path)
        convert = _behind_encoder if isinstance(model, TableModel) else Network.from_model
        return convert(model), {}
    with path.open("rb") as file:
        content = file.read(MAX_JSON_BYTES + 1)
    if len(content) > MAX_JSON_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_JSON_BYTES:,} bytes.")
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is neither JSON nor a .clearfit file: {error}.") from None
    if not isinstance(fields, dict) or not fields.keys() >= set(NETWORK_KEYS):
        raise InputError(f"{path} must be a JSON object with the keys {', '.join(NETWORK_KEYS)}.")
    if unknown := fields.keys() - {*NETWORK_KEYS, *EXAMPLE_KEYS}:
        raise InputError(
            f"{path} has the key {min(unknown)!r}. Beside the network it may have "
            f"{', '.join(EXAMPLE_KEYS)}."
        )
    return Network(*(fields.pop(key) for key in NETWORK_KEYS)), fields


def _behind_encoder(model: TableModel) -> Network:
    """A table model's linear part, or the first of its networks."""
    predictor, objective = model.predictor, model.objective
    if not predictor.networks:
        names = ", ".join(model.encoder.names.head(MAX_NEURONS))
        _log.info("The inputs are the encoded, standardised columns, starting with %s.", names)
        of_classes = "softmax" if objective.class_count > 2 else "sigmoid"
        of_numbers = "exp" if objective.log_link else "identity"
        output = of_classes if objective.classifies else of_numbers
        return Network([predictor.coef.T], [predictor.intercept], output)
    _log.info(
        "This is network 1 of %d. It reads encoded columns, and its last sums are a part of the "
        "model's score.",
        len(predictor.networks),
    )
    return Network.from_layers(predictor.networks[0])
