"""What the encoder needs to know about each column. Summaries of chunks can be merged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clearfit.errors import InputError
from clearfit.tables.columns.dates import calendar_part
from clearfit.tables.names import names_a_key, quoted
from clearfit.tables.table import Column, Kind, Rows, Table

CALENDAR_PARTS = ("month", "weekday", "hour")
WIDEST_CODES = 64
_SAMPLE = 20_000
_TRACKED_LEVELS = 5_000
_LARGEST = 1e150  # its square must stay finite


@dataclass(frozen=True, eq=False)
class Summary:
    """One column over some rows."""

    kind: Kind
    declared: bool
    count: int  # of filled cells
    gaps: int
    mean: float = 0.0
    squares: float = 0.0  # about the mean
    low: float = np.inf
    high: float = -np.inf
    whole: bool = True
    sample: np.ndarray = field(default_factory=lambda: np.empty(0))
    # By part: "text" (by key), "code" (small whole numbers) and the calendar parts.
    counts: dict[str, Counter[Any]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)  # by key
    untracked: int = 0  # levels too rare to be in ``counts``
    doubt: str = ""


def summarise(table: Table, columns: Sequence[str], rows: Rows = None) -> dict[str, Summary]:
    """Summarise the named columns over the given rows."""
    chosen = [table[name] for name in columns]
    return {
        column.name: (_of_text if column.kind == "text" else _of_numbers)(column, column.at(rows))
        for column in chosen
    }


def merge(first: dict[str, Summary], second: dict[str, Summary]) -> dict[str, Summary]:
    """The summaries of two sets of rows together."""
    return {name: _merged(summary, second[name]) for name, summary in first.items()}


def _of_text(column: Column, codes: np.ndarray) -> Summary:
    tally = np.bincount(codes + 1, minlength=len(column.keys) + 1)
    gaps, counts = int(tally[0]), tally[1:]
    used = np.flatnonzero(counts)
    tracked = used
    if len(used) > _TRACKED_LEVELS:
        tracked = used[np.argsort(-counts[used], kind="stable")[:_TRACKED_LEVELS]]
    keys = column.keys.gather(tracked).to_list()
    return Summary(
        "text",
        column.declared,
        len(codes) - gaps,
        gaps,
        counts={"text": Counter(dict(zip(keys, counts[tracked].tolist(), strict=True)))},
        labels=dict(zip(keys, column.levels.gather(tracked).to_list(), strict=True)),
        untracked=len(used) - len(tracked),
    )


def _of_numbers(column: Column, cells: np.ndarray) -> Summary:
    low = cells.min(initial=np.inf)
    values = cells[~np.isnan(cells)] if np.isnan(low) else cells
    gaps = len(cells) - len(values)
    if not len(values):
        return Summary(column.kind, column.declared, 0, gaps, doubt=column.doubt)
    low, high = float(values.min() if gaps else low), float(values.max())
    if max(-low, high) > _LARGEST:
        raise InputError(
            f"Column {quoted(column.name)} holds {max(low, high, key=abs):g}, which is too large "
            "to compute with. Rescale it, or leave it out with --drop."
        )
    mean = float(values.mean())
    deviations = values - mean
    sample = _thinned(values, _SAMPLE).copy()
    whole = np.array_equal(sample, np.rint(sample)) and np.array_equal(values, np.rint(values))
    counts = {}
    if column.kind == "date":
        counts = {part: _tally(calendar_part(values, part), 0) for part in CALENDAR_PARTS}
    elif whole and high - low <= WIDEST_CODES:
        counts = {"code": _tally(values, low)}
    elif whole and names_a_key(column.name):
        codes, tally = np.unique(values, return_counts=True)
        if len(codes) <= _TRACKED_LEVELS:
            counts = {"code": Counter(dict(zip(codes.tolist(), tally.tolist(), strict=True)))}
    squares = float(np.einsum("i,i", deviations, deviations))
    return Summary(
        column.kind,
        column.declared,
        len(values),
        gaps,
        mean,
        squares,
        low,
        high,
        whole,
        sample,
        counts,
        doubt=column.doubt,
    )


def _tally(whole: np.ndarray, low: float) -> Counter[Any]:
    counts = np.bincount((whole - low).astype(np.intp)).tolist()
    return Counter({float(low + offset): count for offset, count in enumerate(counts) if count})


def _thinned(values: np.ndarray, size: int) -> np.ndarray:
    """One value from each of ``size`` equal stretches, placed so as not to follow any period."""
    if len(values) <= size:
        return values
    edges = np.arange(size + 1) * len(values) // size
    golden = np.arange(size) * 0.6180339887498949
    return values[edges[:-1] + ((golden - np.floor(golden)) * np.diff(edges)).astype(np.intp)]


def _merged(a: Summary, b: Summary) -> Summary:
    if not a.count or not b.count:
        return replace(a if a.count else b, gaps=a.gaps + b.gaps)
    count = a.count + b.count
    shift = b.mean - a.mean
    counts = {part: a.counts[part] + b.counts[part] for part in a.counts if part in b.counts}
    untracked = a.untracked + b.untracked
    if len(counts.get("code", ())) > _TRACKED_LEVELS:
        del counts["code"]
    if (excess := len(counts.get("text", ())) - _TRACKED_LEVELS) > 0:
        counts["text"] = Counter(dict(counts["text"].most_common(_TRACKED_LEVELS)))
        untracked += excess
    labels = b.labels | a.labels
    return replace(
        a,
        count=count,
        gaps=a.gaps + b.gaps,
        mean=a.mean + shift * b.count / count,
        squares=a.squares + b.squares + shift**2 * (a.count * b.count / count),
        low=min(a.low, b.low),
        high=max(a.high, b.high),
        whole=a.whole and b.whole,
        sample=np.concatenate(
            [_thinned(s.sample, max(1, _SAMPLE * s.count // count)) for s in (a, b)]
        ),
        counts=counts,
        labels={key: labels[key] for key in counts.get("text", ())},
        untracked=untracked,
        doubt=a.doubt or b.doubt,
    )
