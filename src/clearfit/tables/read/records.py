"""Rows of delimited text one at a time: slow, but it copes with stray quotes and names lines."""

import csv
import io
import re
from collections.abc import Iterator

from clearfit.errors import InputError
from clearfit.tables.limits import MAX_LINE_BYTES
from clearfit.tables.read.layout import Record
from clearfit.tables.read.lines import Lines


def decode(lines: Lines, label: str) -> str:
    try:
        return lines.data.decode()
    except UnicodeDecodeError as error:
        line = lines.first + lines.data.count(b"\n", 0, error.start)
        raise InputError(
            f"{label} is not UTF-8 text: line {line} has the byte {lines.data[error.start]:#04x}. "
            "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None


def records(text: str, first: int, separator: str, label: str) -> Iterator[Record]:
    """The rows that are not empty, with their cells stripped."""
    if '" ' in text and separator != " ":
        text = re.sub(f'" +(?=[{re.escape(separator)}\r\n]|$)', '"', text)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    stream = io.StringIO(text, newline=None)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    start = first
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield Record(start, first + reader.line_num - 1, cells)
            start = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"The row at line {start} of {label} has an unclosed or misplaced quote, or an "
            f"overlong cell ({error}). Correct it, or say --separator or --skip-rows."
        ) from None
