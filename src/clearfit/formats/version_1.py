"""Reads format version 1, which stored the fields of internal classes, into today's records.

Each function takes the fields of one class of that version. Objects are rebuilt from the inside
out, so the fields that hold other objects have been converted already. A class with no function
here is a record of the same name and fields today.
"""

from collections.abc import Callable
from typing import Any

from clearfit.formats.records import Fields, make_record

_UPGRADES: dict[str, Callable[[Fields], Any]] = {}


def upgrade(name: str, fields: Fields) -> Any:
    return _UPGRADES[name](fields) if name in _UPGRADES else make_record(name, fields)
