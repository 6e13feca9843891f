"""JSON as programs write it: rows in a list or on lines, or a list of them inside one object."""

import json
import re

import polars as pl

from clearfit.errors import InputError
from clearfit.tables.names import listed

# Python writes these words for numbers, though JSON has none such. Strings are passed over.
_STRING_OR_WORD = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(NaN)|(-?Infinity)')
# No row of a table has a list or an object in it.
_NESTED = re.compile(rb'"\s*:\s*[\[{]')
_HEAD_BYTES = 2**20


def read_records(text: bytes, starts_with_object: bool, label: str) -> pl.DataFrame:
    """NaN is a gap. Infinity stays as a word, to be named like any stray cell among numbers."""
    if b"NaN" in text or b"Infinity" in text:
        text = _STRING_OR_WORD.sub(_in_json, text)
    rows = _wrapped_rows(text, label) if starts_with_object else text
    read = pl.read_ndjson if rows is None else pl.read_json
    return read(rows or text, infer_schema_length=None)


def _in_json(match: re.Match[bytes]) -> bytes:
    return b"null" if match[1] else b'"%s"' % match[2] if match[2] else match[0]


def _wrapped_rows(text: bytes, label: str) -> bytes | None:
    """The list of rows, if the whole text is one object; None if it has an object a line."""
    if not _NESTED.search(text[:_HEAD_BYTES]):
        return None
    try:
        wrapper = json.loads(text)
    except (ValueError, RecursionError):
        return None
    lists = [
        key
        for key, value in wrapper.items()
        if isinstance(value, list) and value and all(isinstance(row, dict) for row in value)
    ]
    if len(lists) == 1:
        return json.dumps(wrapper[lists[0]]).encode()
    if not any(isinstance(value, list | dict) for value in wrapper.values()):
        return None
    found = f"several lists of rows ({listed(lists)})" if lists else "no list of rows"
    raise InputError(
        f"{label} is one JSON object, with {found} among its values. Save one list with an object "
        'for each row, as pandas does with to_json(orient="records").'
    )
