"""A table that comes in parts: a folder of files, or a Dask frame."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeGuard

from clearfit.cluster.connection import is_lazy
from clearfit.errors import InputError
from clearfit.tables.read.formats import TABLE_SUFFIXES


def is_folder(data: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(data, str | os.PathLike) and data != "" and Path(data).expanduser().is_dir()


def parts_of(data: object) -> Iterable[object]:
    """A folder's files, or a Dask frame's partitions, in order; anything else by itself."""
    if is_lazy(data) and hasattr(data, "partitions"):
        return (part.compute() for part in data.partitions)
    return _files(data) if is_folder(data) else [data]


def _files(data: str | os.PathLike[str]) -> list[Path]:
    folder = Path(data).expanduser()
    files = sorted((file for file in folder.rglob("*") if _holds_data(file, folder)), key=_order)
    if strangers := [file for file in files if file.suffix.lower() not in TABLE_SUFFIXES]:
        raise InputError(
            f"{data} holds {strangers[0].relative_to(folder)}, which is no CSV, Excel, Parquet or "
            "other table. Name one file, or a folder that holds the table's files alone."
        )
    if partitioned := [file for file in files if "=" in str(file.relative_to(folder).parent)]:
        raise InputError(
            f"{partitioned[0].parent} keeps a column's value in its name, which would be lost. "
            "Pass dask.dataframe.read_parquet(folder) to clearfit in Python."
        )
    if not files:
        raise InputError(f"The folder {data} holds no CSV, TSV, Excel or Parquet file.")
    return files


def _holds_data(file: Path, folder: Path) -> bool:
    """Spark leaves _SUCCESS, .part.crc and files of no bytes; Excel leaves ~$book.xlsx."""
    hidden = any(name.startswith((".", "_", "~$")) for name in file.relative_to(folder).parts)
    return not hidden and file.is_file() and file.stat().st_size > 0


def _order(file: Path) -> tuple[list[str | int], Path]:
    """By name, with part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", str(file))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], file


def placed(message: str, part: object, data: object) -> str:
    """A message about a part of `data`, with the part's name if it is one file of several."""
    if not message or part is data or not isinstance(part, Path) or str(part) in message:
        return message
    return f"In {part}: {message}"


@contextmanager
def placing_errors(part: object, data: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (placed(str(error), part, data),)
        raise
