"""Rows of delimited text one at a time: slow, but it copes with stray quotes and names lines."""

import csv
import io
import re
from collections.abc import Iterator

from clearfit.errors import InputError
from clearfit.tables.columns.cells import is_value
from clearfit.tables.limits import MAX_LINE_BYTES
from clearfit.tables.read.layout import Record
from clearfit.tables.read.lines import Lines

# The separator of columns that are aligned by spaces, where a cell may hold single spaces.
WIDE_GAP = "  "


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
    if separator in (" ", WIDE_GAP):
        # NumPy and gnuplot put a # before the names.
        text = text.removeprefix("#") if first == 1 and text[1:2] == " " else text
        text = re.sub(r"(?m)^[ \t]+|[ \t]+(?=\r?$)", "", text)
        text = text.replace("\t", " ") if separator == " " else re.sub(r"[ \t]{2,}", "\t", text)
        separator = " " if separator == " " else "\t"
    elif '" ' in text:
        text = re.sub(f'" +(?=[{re.escape(separator)}\r\n]|$)', '"', text)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    lines, start = io.StringIO(text, newline=None).readlines(), 0
    while start < len(lines):
        # After a line that breaks the rules for quotes, a new reader takes up the next.
        rest, origin = (lines[index] for index in range(start, len(lines))), start
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                end = origin + reader.line_num
                if end - start > 1 and are_rows_with_stray_quotes(lines[start:end], separator):
                    for index in range(start, end):
                        yield _record(lines[index].split(separator), first + index, first + index)
                elif any(map(str.strip, row)):
                    yield _record(row, first + start, first + end - 1, lines[start][0] == '"')
                start = end
        except csv.Error as error:
            if (cells := _loosely_quoted(lines[start].rstrip("\n"), separator)) is None:
                raise InputError(
                    f"The row at line {first + start} of {label} has an unclosed or misplaced "
                    f"quote, or an overlong cell ({error}). Correct it, or say --separator or "
                    "--skip-rows."
                ) from None
            yield _record(cells, first + start, first + start)
            start += 1


def _record(cells: list[str], first: int, last: int, starts_quoted: bool = False) -> Record:
    return Record(first, last, [cell.strip() for cell in cells], starts_quoted)


def are_rows_with_stray_quotes(lines: list[str], separator: str) -> bool:
    """Whether lines that a pair of quotes joins into one row are each a row, like the others.

    A text that spans lines may have the right number of separators in each. But its pieces do not
    resemble the row's own cells: those before it on the first line, and after it on the last.
    """
    rows = [[cell.strip() for cell in line.split(separator)] for line in lines if line.strip()]
    if len(set(map(len, rows))) > 1 or len(rows[0]) < 2:
        return False
    opening = next((j for j, cell in enumerate(rows[0]) if cell.startswith('"')), 0)
    if rows[0][opening] == '"' == rows[-1][opening]:
        return True  # ditto marks
    alike = 0
    for position, cells in enumerate(zip(*rows, strict=True)):
        own, *others = cells if position < opening else cells[::-1]
        if position == opening or not own:
            continue
        if is_value(own):
            alike += sum(map(is_value, others))
        else:
            alike += sum(map(bool, cells)) - len(set(cells) - {""})
    return alike >= max(2, len(rows) / 3)


def _loosely_quoted(line: str, separator: str) -> list[str] | None:
    """The cells of a line whose quotes are escaped by backslashes, or are part of the text.

    None if a quote is left open, since its cell may have been meant to go on.
    """
    mark = re.escape(separator)
    inner = r'(?:[^"\\]|\\.)*+' if '\\"' in line else r'(?:[^"]|"")*+'
    cells = []
    for match in re.finditer(
        rf'{mark} *(?:"({inner})"(?={mark}|$)|([^{mark}]*))', separator + line
    ):
        quoted, bare = match.groups()
        if quoted is None and bare.startswith('"') and bare.count('"') == 1 and bare.strip() != '"':
            return None
        cells.append(bare if quoted is None else re.sub(r'\\(["\\])|"(")', r"\1\2", quoted))
    return cells
