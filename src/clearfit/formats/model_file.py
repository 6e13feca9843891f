"""The model file: safetensors, with versioned JSON metadata and a checksum of every byte."""

import hashlib
import json
import os
from collections.abc import Collection
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

import clearfit
from clearfit.errors import InputError
from clearfit.formats.files import FilePath, write_atomically
from clearfit.formats.records import fields_of, is_record, make_record
from clearfit.formats.values import flatten, flatten_record, rebuild, unstorable
from clearfit.formats.version_1 import upgrade

MODEL_FILE = "model.clearfit"
FORMAT_VERSION = 2
MAX_FILE_BYTES = 2**31
# safetensors itself reads no longer header.
MAX_HEADER_BYTES = 100_000_000

# The fields that are kept apart from the predictor. A model predicts the same without them.
OPTIONAL_PARTS = {"report": ("diagnosis_", "evidence_"), "training": ("training_state_",)}

_METADATA_KEY = "clearfit"
_BLANK_CHECKSUM = "0" * 64
_LENGTH_BYTES = 8


def save(model: Any, path: FilePath, *, report: bool = True, training: bool = True) -> None:
    """Write a model from `clearfit.fit`, or a fitted clearfit estimator, to one file.

    `report=False` leaves out what a table model's report draws, and `training=False` what an
    estimator needs to resume `partial_fit` exactly. An earlier file at `path` stays whole until
    the new one is complete.
    """
    parts = [part for part, wanted in (("report", report), ("training", training)) if wanted]
    write_atomically({path: to_bytes(model, parts)})


def load(path: FilePath) -> Any:
    """Read a model file, or the one in a folder that `fit` wrote. No code from it is run."""
    if os.path.isdir(path):
        path = os.path.join(path, MODEL_FILE)
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES:,} bytes")
            return _from_bytes(file.read(size or MAX_FILE_BYTES))
    except (ValueError, SafetensorError) as error:
        raise InputError(f"Cannot load {os.fspath(path)}: {error}.") from error


def to_bytes(model: Any, parts: Collection[str] = tuple(OPTIONAL_PARTS)) -> bytes:
    if not hasattr(model, "predict"):
        raise InputError(
            f"save(model, path) takes a fitted model first; got a {type(model).__name__}."
        )
    if hasattr(model, "get_params"):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model)
    arrays: dict[str, np.ndarray] = {}
    description = json.dumps(
        {
            "format_version": FORMAT_VERSION,
            "sha256": _BLANK_CHECKSUM,
            "written_by": f"clearfit {clearfit.__version__}",
            **_flatten_parts(model, parts, arrays),
        },
        separators=(",", ":"),
        allow_nan=False,
    )
    # As a string within the header the description grows by its escapes, to twice at most.
    header_size = 2 * len(description) + 200 * len(arrays)
    size = header_size + sum(array.nbytes for array in arrays.values())
    if size > MAX_FILE_BYTES or header_size > MAX_HEADER_BYTES:
        raise InputError(
            f"The model is too large to save: a file holds up to {MAX_FILE_BYTES:,} bytes, of "
            f"which {MAX_HEADER_BYTES:,} may be names and other text."
        )
    blank = safetensors.numpy.save(arrays, metadata={_METADATA_KEY: description})
    return blank.replace(_BLANK_CHECKSUM.encode(), hashlib.sha256(blank).hexdigest().encode(), 1)


def _flatten_parts(
    model: object, parts: Collection[str], arrays: dict[str, np.ndarray]
) -> dict[str, Any]:
    if not is_record(model):
        raise unstorable(model)
    fields, flat = fields_of(model), {}
    for part, names in OPTIONAL_PARTS.items():
        optional = {name: fields.pop(name) for name in names if name in fields}
        if optional and part in parts:
            flat[part] = {name: flatten(value, arrays) for name, value in optional.items()}
    return {"model": flatten_record(model, fields, arrays), **flat}


def _rebuild_parts(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    for part in OPTIONAL_PARTS.keys() & description:
        description["model"]["fields"].update(description[part])
    make = upgrade if description["format_version"] == 1 else make_record
    return rebuild(description["model"], arrays, make)


def _from_bytes(content: bytes) -> Any:
    description = _description(content)
    if description["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {description['format_version']}, and this release reads up "
            f"to version {FORMAT_VERSION}. Use a newer clearfit"
        )
    checksum = description["sha256"]
    blank = content.replace(checksum.encode(), _BLANK_CHECKSUM.encode(), 1)
    if hashlib.sha256(blank).hexdigest() != checksum:
        raise ValueError("it is truncated or has been altered (its checksum does not match)")
    try:
        model = _rebuild_parts(description, safetensors.numpy.load(content))
    except (
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        MemoryError,
    ) as error:
        raise ValueError("its description of the model is malformed") from error
    if not hasattr(model, "predict"):
        raise ValueError("it holds no model")
    return model


def _description(content: bytes) -> dict[str, Any]:
    """Read the header alone, so that a newer version is named before anything else can fail."""
    length = int.from_bytes(content[:_LENGTH_BYTES], "little")
    header = content[_LENGTH_BYTES : _LENGTH_BYTES + min(length, MAX_HEADER_BYTES)]
    if header.startswith(b'{"') and len(header) < length <= MAX_HEADER_BYTES:
        raise ValueError("it is truncated")
    try:
        description = json.loads(json.loads(header)["__metadata__"][_METADATA_KEY])
    except (ValueError, LookupError, TypeError, RecursionError):
        description = None
    match description:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            return description
        case {"format_version": int(), "sha256": str(), "model": _}:
            return description
    raise ValueError("it is not a clearfit model file, or its header is damaged")
