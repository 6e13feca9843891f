"""Read a network to trace, from JSON that someone typed or from a model file."""

import json
from pathlib import Path
from typing import Any

from clearfit.errors import InputError
from clearfit.trace.network import Network
from clearfit.workflow.model_file import load

MAX_JSON_BYTES = 20_000_000
NETWORK_KEYS = ("weights", "biases", "activations")
EXAMPLE_KEYS = ("x", "y", "loss", "learning_rate")


def read_network(path: Path) -> tuple[Network, dict[str, Any]]:
    """The network, and whichever arguments of `Network.trace` the file gives."""
    if path.suffix.lower() == ".clearfit":
        model = load(path)
        if hasattr(model, "encoder"):
            raise InputError(
                f"{path} holds a table model, which encodes its columns and may average several "
                "networks. Trace a saved estimator, such as an MLPClassifier, or a JSON network."
            )
        return Network.from_model(model), {}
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
