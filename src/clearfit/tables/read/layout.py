"""Where the table starts and ends in a file or sheet, and what its columns are called."""

import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import GAP_WORDS, Block, Places
from clearfit.tables.columns.numerals import looks_numeric
from clearfit.tables.limits import MAX_COLUMNS, require_within
from clearfit.tables.names import counted, fold, quoted
from clearfit.tables.options import ReadOptions

HEAD_ROWS = 60
_MOST_TITLES = 30
_DATE_START = r"^\d{1,4}[-/.]\d\d?[-/.]\d\d"


class Record(NamedTuple):
    """A row that is not empty, with the numbers of its first and last lines."""

    first: int
    last: int
    cells: list[str]
    starts_quoted: bool = False

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Layout(NamedTuple):
    names: list[str]
    header: bool
    lines_above: int  # of the first data row
    notes: tuple[str, ...]
    top: Sequence[str] = ()  # the names as they are written


def find_layout(
    head: list[Record], options: ReadOptions, expected: Sequence[str], label: str, unit: str
) -> Layout:
    """Find the header among the first records. ``expected`` are names that it should hold."""
    if not head:
        raise InputError(f"{label} is empty.")
    require_within(max(len(record.cells) for record in head), MAX_COLUMNS, "columns", "")
    if options.header is not False and _has_row_names(head):
        head = [head[0]._replace(cells=["", *head[0].cells]), *head[1:]]
    named = None if options.header is False else _row_with_names(head, expected)
    start = 0
    if options.skip_rows is None:
        start = _titles(head, options.header is not False) if named is None else named
    top = head[start]
    notes: tuple[str, ...] = ()
    if start:
        title = quoted(next(filter(None, head[0].cells)))
        notes = (f"Skipped {counted(start, unit)} above the table, starting with {title}.",)
    if options.header is False:
        return Layout(unique_names([""] * len(top.cells), ""), False, top.first - 1, notes)
    place = f"{unit} {top.first} of {label}"
    all_named = len(expected) > 1 and set(expected) <= set(top.cells)
    if (
        options.header is None
        and not all_named
        and (evidence := _data_evidence(head[start:], named == start))
    ):
        if start and len(above := head[start - 1].cells) < len(top.cells):
            evidence += (
                f". {unit.capitalize()} {head[start - 1].first} was taken for a title, as it has "
                f"{counted(len(above), 'field')} and not {len(top.cells)}; if it holds the names, "
                "check --separator"
            )
        raise InputError(
            f"The first row ({place}) may be data and not column names: {evidence}. Say "
            "--no-header if it is data (the columns are then column_1, column_2, ...), or --header."
        )
    names, width = top.cells, _usual_width(head[start:])
    names = names if any(names[width:]) else names[:width]
    # pandas and R write their row numbers under no name.
    tidy = unique_names([names[0] or "unnamed", *names[1:]], place)
    return Layout(tidy, True, top.last, notes, names)


def _has_row_names(head: list[Record]) -> bool:
    """R and pandas start each row with its name or number, and may have no cell above these."""
    top, rows = head[0], head[1:]
    if len(top.cells) < 2 or len(rows) < 2 or {len(r.cells) for r in rows} != {len(top.cells) + 1}:
        return False
    labels = [row.cells[0] for row in rows]
    # A decimal comma also makes a field too many, but it does not start rows like these.
    are_names = (
        all(row.starts_quoted for row in rows)
        or any(labels == list(map(str, range(first, first + len(rows)))) for first in (0, 1))
        or (top.filled > 2 and not _holds_value(labels).any())
    )
    return are_names and len(set(labels)) == len(rows) and any(row.cells[-1] for row in rows)


def without_empty_rows(block: Block) -> Block:
    """Leave out and count the rows in which no cell holds anything."""
    frame = block.frame
    if any(cells.dtype != pl.String and not cells.has_nulls() for cells in frame.iter_columns()):
        return block
    suspects = pl.int_range(frame.height, eager=True)
    for cells in frame.iter_columns():
        cells = cells.gather(suspects)
        blank = cells.is_null()
        if cells.dtype == pl.String:
            blank |= cells.str.strip_chars() == ""
        suspects = suspects.filter(blank)
        if suspects.is_empty():
            return block
    keep = pl.repeat(True, frame.height, eager=True).scatter(suspects, False)
    empty = tuple(block.places.numbers[suspects.to_numpy()].tolist())
    return Block(frame.filter(keep), block.places.take(keep.to_numpy()), block.notes, empty)


def with_rows_in_place(blocks: Iterable[Block]) -> Iterator[Block]:
    """Put back, as gaps, the empty and stray rows above a real one, so that all keep in line."""
    waiting: list[int] = []
    empty: set[int] = set()
    for block in blocks:
        waiting = sorted([*waiting, *block.empty_rows, *block.stray_rows])
        empty.update(block.empty_rows)
        unit, numbers = block.places
        above = bisect(waiting, numbers[-1]) if len(numbers) else 0
        if above:
            numbers = np.append(numbers, waiting[:above])
            order = numbers.argsort()
            frame = pl.concat([block.frame, block.frame.clear(above)])[order]
            rows = counted(above, "empty row" if empty.issuperset(waiting[:above]) else "row")
            note = f"Took {rows} as gaps, starting with {unit} {waiting[0]}."
            block = block._replace(
                frame=frame, places=Places(unit, numbers[order]), notes=(*block.notes, note)
            )
            waiting = waiting[above:]
            empty.intersection_update(waiting)
        yield block._replace(empty_rows=())
    if empty:
        yield Block(block.frame.clear(), Places(unit, numbers[:0]), (), tuple(empty))


def unique_names(names: Sequence[str], place: str) -> list[str]:
    """Tidy the names, call a blank one by its position, and refuse a repeated one."""
    tidy = [unicodedata.normalize("NFC", " ".join(name.split())) for name in names]
    tidy = [name or f"column_{position}" for position, name in enumerate(tidy, 1)]
    # Polars takes ^...$ for a pattern. Names are matched without their underscores.
    tidy = [f"{name}_" if name[0] + name[-1] == "^$" else name for name in tidy]
    for name, count in Counter(tidy).most_common(1):
        if count > 1:
            first, second, *_ = (place for place, other in enumerate(tidy, 1) if other == name)
            raise InputError(
                f"Columns {first} and {second} have the duplicate name {quoted(name)} ({place}). "
                "Rename one, or read a file without its names: --no-header --skip-rows 1."
            )
    return tidy


def _row_with_names(head: list[Record], expected: Sequence[str]) -> int | None:
    """The first row as wide as the table that holds the most expected names, and not as data.

    Failing that, the first narrower one that is no title: it is the header of ragged rows.
    """
    wanted = {fold(name) for name in expected}
    fullest, width, narrow = 0, _usual_width(head), None
    # Of two rows of headings, the upper may have just some of the names.
    most = 0
    for record in head[:_MOST_TITLES] if len(wanted) > 1 else []:
        if (most := max(most, len(wanted.intersection(map(fold, record.cells))))) == len(wanted):
            break
    for index, record in enumerate(head[:_MOST_TITLES] if wanted else []):
        # A comment above the table may have any number of commas.
        filled = record.filled if record.filled <= width else 0
        stands_out, fullest = record.filled > fullest, max(fullest, filled)
        if record.filled < fullest or (not stands_out and _holds_value(record.cells).any()):
            continue
        found = [place for place, cell in enumerate(record.cells) if cell and fold(cell) in wanted]
        if len(found) < max(most, 1) or _titles(head[index:], True):
            continue
        if len(record.cells) >= width:
            return narrow if _recurs(head[index:], found[0]) else index
        narrow = index if narrow is None else narrow
    return narrow


def _usual_width(head: list[Record]) -> int:
    return Counter(len(record.cells) for record in head[len(head) // 2 :]).most_common(1)[0][0]


def _titles(head: list[Record], header: bool) -> int:
    """How many records at the top are too sparse to be part of the table."""
    width = _usual_width(head)
    most = max(1, width // 2) if header else 1
    fullest = max(record.filled for record in head)
    for index, record in enumerate(head):
        ends_blank = len(record.cells) < width or not record.cells[-1]
        if record.filled > most or record.filled == fullest or not ends_blank:
            return index
        if not header and len(record.cells) == width and _holds_value(record.cells).any():
            return index
    return 0


def _holds_value(cells: list[str]) -> pl.Series:
    text = pl.Series(cells, dtype=pl.String)
    return looks_numeric(text) | text.str.contains(_DATE_START)


def _recurs(records: list[Record], position: int) -> bool:
    top = records[0].cells[position]
    # A whole copy of the row may be the header again.
    others = (row.cells for row in records[1:] if row.cells[1:] != records[0].cells[1:])
    return bool(top) and any(cells[position : position + 1] == [top] for cells in others)


def _data_evidence(records: list[Record], has_names: bool) -> str:
    """Why the first record may be data, or "" if it is a header."""
    top = records[0].cells
    values = _holds_value(top).to_list()
    words = [i for i, cell in enumerate(top) if not values[i] and cell.lower() not in GAP_WORDS]
    if has_names and words:
        return ""
    if any(values):
        below = [row.cells[i] for i in words for row in records[1:4] if i < len(row.cells)]
        # A word above numbers is a name, so the numbers beside it are names too: 2023, 2024.
        return "" if _holds_value(below).any() else f"{quoted(top[values.index(True)])} is a value"
    repeated = [i for i in words if _recurs(records, i)]
    if any(row.cells == top for row in records[1:]):
        below = [cell for row in records[1:4] for cell in row.cells]
        repeated = repeated if _holds_value(below).any() else words
    if 2 * len(repeated) > len(top):
        return f"{quoted(top[repeated[0]])} occurs again below it"
    return ""
