"""CSV and TSV files: find the dialect and the header, then parse a block of lines at a time."""

import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from statistics import mode
from typing import BinaryIO

from clearfit.tables.columns.cells import Block, Source, is_value
from clearfit.tables.names import fold
from clearfit.tables.options import ReadOptions
from clearfit.tables.read.layout import HEAD_ROWS, find_layout
from clearfit.tables.read.lines import Lines, read_lines
from clearfit.tables.read.parser import Parser
from clearfit.tables.read.records import WIDE_GAP, decode, records

_BLOCKS_AHEAD = 2
_DECIMAL = re.compile(r"\s*-?\d+(,\d+)?\s*")
_SEPARATORS = ",;\t|"


def open_delimited(
    opener: Callable[[], BinaryIO],
    size: int,
    label: str,
    options: ReadOptions,
    expected: Sequence[str],
) -> Source:
    """Find the separator and the header. ``opener`` gives the bytes: about ``size`` of them."""
    pieces = read_lines(opener, label, options.encoding, options.skip_rows or 0)
    head = next(pieces)
    text = decode(head, label)
    # The top of the text is enough, unless quotes or empty lines may carry its rows further down.
    if len(parts := text.split("\n", HEAD_ROWS)) > HEAD_ROWS:
        start = text[: -len(parts[-1]) or None]
        if all(line.strip(' \r\t,;|"') and line.count('"') % 2 == 0 for line in parts[:-1]):
            text = start
    separator = options.separator or _find_separator(text, expected)
    top = list(islice(records(text, head.first, separator, label), HEAD_ROWS))
    layout = find_layout(top, options, expected, label, "line")
    unread = [(head.after(layout.lines_above), pieces)]

    def blocks(names: list[str], plain: Mapping[str, str]) -> Iterator[Block]:
        if unread:
            first, rest = unread.pop()
        else:
            rest = read_lines(opener, label, options.encoding, layout.lines_above)
            first = next(rest)
        parser = Parser(layout.names, separator, label, layout.top)
        block = parser.parse(first, True)
        yield block
        if not first.final:
            parser.expect_numbers(plain, block.frame)
            yield from _parsed_ahead(parser, rest)

    rows = head.size if head.final else int(1.1 * size * head.size / len(head.data))
    rows = min(rows, size // len(layout.names) + head.size)
    return Source(label, layout.names, blocks, layout.header, separator, layout.notes, rows)


def _parsed_ahead(parser: Parser, rest: Iterator[Lines]) -> Iterator[Block]:
    """Parse later blocks while the caller works on this one."""
    with ThreadPoolExecutor(_BLOCKS_AHEAD) as pool:
        pending: deque[Future[Block]] = deque()
        for lines in rest:
            pending.append(pool.submit(parser.parse, lines))
            if len(pending) > _BLOCKS_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _find_separator(text: str, expected: Sequence[str]) -> str:
    lines = [line for line in islice(io.StringIO(text), HEAD_ROWS) if line.strip()]
    sample = "".join(line[:2000].rstrip("\n") + "\n" for line in lines[:10] + lines[10:][-15:])
    present = [separator for separator in _SEPARATORS if separator in sample]
    wanted = {fold(name) for name in expected}
    if present == [","] and fold(lines[0]) in wanted and all(map(_DECIMAL.fullmatch, lines[1:])):
        return ";"  # one column, with decimal commas
    if gap := _aligned_by_spaces([line[:20_000] for line in lines], wanted):
        return gap
    if len(present) < 2:
        return (present or [","])[0]
    # A header that holds an expected name shows the separator better than the data can.
    for line in lines[:10] if wanted else []:
        here = [separator for separator in present if separator in line]
        cells = line.split(here[0]) if len(here) == 1 else []
        if len(cells) > 2 and any(fold(cell).strip('"') in wanted for cell in cells):
            return here[0]
    import clevercsv  # takes a tenth of a second, and most files leave no doubt

    dialect = clevercsv.Sniffer().sniff(sample.replace("\0", ""), delimiters=present)
    return (dialect and dialect.delimiter) or ","


def _aligned_by_spaces(lines: list[str], wanted: set[str]) -> str:
    """The separator, if spaces and nothing else part the columns; otherwise ""."""
    # The later lines are past any title, and the very last may be notes.
    body = [re.sub(r'"[^"]*"', "q", line).strip() for line in lines[len(lines) // 3 :][:20]]
    if len(lines) < 2 or any(fold(line) in wanted for line in lines[:3]):
        return ""
    # A tab may be padding, if numbers are aligned by spaces too. A comma may be a decimal mark.
    others = "[;|]" if any(re.search(r"\d  +[-.\d]", line) for line in body) else r"[;|\t]"
    others += r"|\D,|,\D" if "," not in lines[0] and " " in lines[0].strip() else "|,"
    if 2 * sum(re.search(others, line) is not None for line in body) >= len(body):
        return ""
    top = [re.sub(r'"[^"]*"', "q", line).strip() for line in lines[:10]]
    top[0] = top[0].removeprefix("# ").lstrip()
    for separator, pattern in ((" ", r"\s+"), (WIDE_GAP, r"\s{2,}|\t")):
        rows = [re.split(pattern, line) for line in body]
        width = mode(map(len, rows))
        alike = [cells for cells in rows if len(cells) == width]
        # The first line that is as wide is the header, unless it is short of R's row names.
        first = next((line for line in top if len(re.split(pattern, line)) == width), None)
        above = top[: top.index(first)] if first else top
        has_names = not above or not any(map(is_value, re.split(pattern, first or "0")))
        is_named = lines[1][0] == '"' or top[1].split()[0] in ("0", "1")
        has_names |= len(re.split(pattern, top[0])) == width - 1 > 1 and is_named
        has_values = any(map(is_value, alike[-1])) or bool(wanted & set(map(fold, top[0].split())))
        if width > 1 and len(alike) >= 0.7 * len(rows) and has_names and has_values:
            return separator
    return ""
