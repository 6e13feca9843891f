"""Turn a fitted model into JSON and named arrays, and back, without running any stored code.

JSON's own values stand for themselves. Anything else is an object whose `type` says what it is.
"""

import json
import math
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from clearfit.errors import InputError
from clearfit.formats.records import Fields, fields_of, is_record, make_record

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_WRITTEN_AS = {"m": "int64", "M": "int64", "S": "U"}
_SPARSE_KINDS = ("csr_array", "csr_matrix", "csc_array", "csc_matrix")


class UnstorableError(InputError):
    """A value that the format has no place for."""


def unstorable(value: object) -> UnstorableError:
    return UnstorableError(
        f"A {type(value).__name__} cannot be saved: a model file holds a model from clearfit.fit "
        "or one of clearfit's estimators."
    )


def flatten(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The JSON form of `value`. Its numeric arrays are added to `arrays`."""
    kind = type(value)
    if isinstance(value, np.generic):
        return {"type": "scalar", "array": _flatten_array(np.asarray(value), None)}
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"type": "float", "value": repr(value)}
    if isinstance(value, np.ndarray):
        return _flatten_array(value, arrays)
    if kind is list or kind is range:
        return [flatten(item, arrays) for item in value]
    if kind in _COLLECTIONS.values():
        return {"type": kind.__name__, "items": flatten(list(value), arrays)}
    if is_record(value):
        return flatten_record(value, fields_of(value), arrays)
    if isinstance(value, dict):
        return {"type": "dict", "items": flatten([list(item) for item in value.items()], arrays)}
    return _flatten_library_object(value, arrays)


def _flatten_array(array: np.ndarray, arrays: dict[str, np.ndarray] | None) -> dict[str, Any]:
    if arrays is not None and array.dtype.kind in "biuf":
        key = str(len(arrays))
        # safetensors writes an array's memory as it lies, so it has to lie in C order.
        arrays[key] = np.asarray(array, order="C")
        # The order of a product's sums, and so its last digit, depends on the layout.
        order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        return {"type": "tensor", "key": key, "order": order}
    # JSON has no dates and no bytes: the first go as counts of their unit, the second as text.
    items = array.astype(_WRITTEN_AS.get(array.dtype.kind, array.dtype)).ravel().tolist()
    return {
        "type": "array",
        "dtype": array.dtype.kind if array.dtype.kind in "SU" else array.dtype.str,
        "shape": list(array.shape),
        "items": flatten(items, {} if arrays is None else arrays),
    }


def flatten_record(value: Any, state: Fields, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """The JSON form of a record with the fields `state`."""
    parameters = value.get_params(deep=False) if hasattr(value, "get_params") else {}
    fields = {}
    for name, item in state.items():
        try:
            fields[name] = flatten(item, arrays)
        except UnstorableError:
            if name not in parameters:
                raise
            # A function or a splitter steers fitting alone, and a model file holds no code.
            warnings.warn(
                f"The parameter {name} is code, and is saved as None. The loaded model predicts "
                f"as this one does; set {name} again before you train it further.",
                stacklevel=2,
            )
            fields[name] = None
    return {"type": "object", "class": type(value).__name__, "fields": fields}


def _flatten_library_object(value: Any, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.number)):
        return {"type": "dtype", "name": np.dtype(value).name}
    if isinstance(value, np.random.Generator):
        return {"type": "generator", "state": flatten(value.bit_generator.state, arrays)}
    if isinstance(value, np.random.RandomState):
        return {"type": "random_state", "state": flatten(value.get_state(legacy=False), arrays)}
    polars = sys.modules.get("polars")
    if polars and isinstance(value, polars.Series) and value.dtype == polars.String:
        # A million levels would take seconds one by one, and would not fit in the header.
        text = np.frombuffer(json.dumps(value.to_list(), separators=(",", ":")).encode(), np.uint8)
        return {"type": "strings", "key": _flatten_array(text, arrays)["key"]}
    if hasattr(value, "to_numpy"):
        return _flatten_array(value.to_numpy(), arrays)
    kind = type(value).__name__
    if kind in _SPARSE_KINDS and sys.modules["scipy.sparse"].issparse(value):
        parts = flatten([value.data, value.indices, value.indptr], arrays)
        return {"type": "sparse", "kind": kind, "shape": list(value.shape), "parts": parts}
    raise unstorable(value)


def rebuild(
    node: Any, arrays: dict[str, np.ndarray], make: Callable[[str, Fields], Any] = make_record
) -> Any:
    """The value that `flatten` described. Each array is used up, so a file cannot multiply it."""

    def inner(part: Any) -> Any:
        return rebuild(part, arrays, make)

    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return [inner(item) for item in node]
        case {"type": "float", "value": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"type": "scalar", "array": array}:
            return inner(array)[()]
        case {"type": "tensor", "key": key, "order": order}:
            return np.array(arrays.pop(key), order=order)
        case {"type": "strings", "key": key}:
            polars = import_module("polars")
            return polars.Series(values=json.loads(arrays.pop(key).tobytes()), dtype=polars.String)
        case {"type": "array", "dtype": dtype, "shape": shape, "items": items}:
            return _rebuild_array(np.dtype(dtype), inner(items)).reshape(shape)
        case {"type": "dict", "items": items}:
            return dict(inner(items))
        case {"type": kind, "items": items} if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](inner(items))
        case {"type": "object", "class": name, "fields": dict(fields)}:
            return make(name, {key: inner(fields[key]) for key in fields})
        case {"type": "dtype", "name": name}:
            return np.dtype(name)
        case {"type": "generator", "state": state}:
            return np.random.Generator(_bit_generator(inner(state)))
        case {"type": "random_state", "state": state}:
            state = inner(state)
            random_state = np.random.RandomState(_bit_generator(state))
            random_state.set_state(state)
            return random_state
        case {"type": "sparse", "kind": kind, "shape": shape, "parts": parts} if (
            kind in _SPARSE_KINDS
        ):
            matrix = getattr(import_module("scipy.sparse"), kind)(
                tuple(inner(parts)), shape=tuple(shape)
            )
            matrix.check_format(full_check=True)
            return matrix
    raise ValueError("it holds a value of an unknown type")


def _rebuild_array(dtype: np.dtype, items: list[Any]) -> np.ndarray:
    if dtype.kind == "O":
        return np.fromiter(items, dtype=object, count=len(items))
    if dtype.kind not in "biufmMSU" or dtype.itemsize > 16:
        raise ValueError(f"it holds an array of {dtype}")
    return np.array(items, dtype=dtype)


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError("it holds an unknown random generator")
    generator = getattr(np.random, state["bit_generator"])()
    generator.state = state
    return generator
