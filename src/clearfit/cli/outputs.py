"""Keep a slip in an output's name from destroying a model or a table."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from clearfit.errors import InputError

# Each of these promises a format that neither predictions nor a graph are written in.
_OTHER_FORMATS = {
    ".clearfit",
    ".html",
    ".gz",
    ".zip",
    ".parquet",
    ".pq",
    ".xlsx",
    ".xls",
    ".xlsb",
    ".ods",
}


def require_harmless(
    flag: str, out: Path, suffix: str, sources: Iterable[Any], columns: Collection[str] = ()
) -> None:
    """`out` must not be one of the `sources`, nor a table that has the model's `columns`."""
    for source in sources:
        if out.is_file() and os.path.exists(source) and out.samefile(source):
            raise InputError(f"{flag} would overwrite {source}. Name another file.")
    if out.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{flag} writes a {suffix} file, so it cannot be called {out}.")
    if columns and out.is_file() and _holds_data(out, columns):
        raise InputError(f"{flag} would overwrite the data in {out}. Name another file.")


def _holds_data(path: Path, columns: Collection[str]) -> bool:
    from clearfit.tables import ReadOptions
    from clearfit.tables.names import match_names
    from clearfit.tables.read.sources import open_source

    try:
        names = open_source(path, str(path), ReadOptions(), list(columns)).names
        return "prediction" not in names[:2] and len(match_names(columns, names)) == len(columns)
    except InputError:
        return False
