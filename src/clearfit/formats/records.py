"""The records that a model file may hold, as the files in `schema/` list them.

A record has a name and fields, which are the format, and a module, which is free to change.
An estimator lists no fields: its parameters and public fitted attributes are stored.
"""

import functools
import tomllib
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

Fields = dict[str, Any]


class Record(NamedTuple):
    module: str
    fields: list[str] | None = None


@functools.cache
def schema() -> dict[str, Record]:
    parts = sorted(Path(__file__).with_name("schema").glob("*.toml"))
    entries = (item for part in parts for item in tomllib.loads(part.read_text("utf-8")).items())
    return {name: Record(**entry) for name, entry in entries}


def class_of(name: str) -> Any:
    """Imported only now, so that a file costs the modules of its own records and no others."""
    if name not in schema():
        raise ValueError(f"it holds an object of the unknown class {name!r}")
    return getattr(import_module(f"clearfit.{schema()[name].module}"), name)


def is_record(value: object) -> bool:
    record = schema().get(type(value).__name__)
    return record is not None and type(value).__module__ == f"clearfit.{record.module}"


def fields_of(value: Any) -> Fields:
    names = schema()[type(value).__name__].fields
    if names is None:
        return dict(value.__getstate__())
    return {name: getattr(value, name) for name in names}


def make_record(name: str, fields: Fields) -> Any:
    """A field or a parameter that is newer than the file keeps its default."""
    kind = class_of(name)
    if schema()[name].fields is not None:
        return kind(**fields)
    instance = kind() if hasattr(kind, "get_params") else kind.__new__(kind)
    instance.__setstate__(fields)
    return instance
