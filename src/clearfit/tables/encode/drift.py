"""Compare new rows with the training rows, a chunk at a time.

A column is named if it has far values, or if one of its shares (of gaps, of values outside its
range or below a quantile, of a level) has changed by more than chance and by enough to matter.
Chance is Hoeffding's bound, which holds for any distribution.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from clearfit.tables.columns.cells import GAP_WORDS
from clearfit.tables.encode.blocks import NO_SLOT
from clearfit.tables.encode.encoder import Encoder
from clearfit.tables.encode.far_values import Far, far_values
from clearfit.tables.encode.keys import remembered
from clearfit.tables.encode.levels import Levels
from clearfit.tables.encode.profile import (
    FALSE_ALARMS,
    SAMPLE_ROWS,
    NumberProfile,
    TextProfile,
    counts_under,
)
from clearfit.tables.encode.summary import thinned
from clearfit.tables.encode.terms import Terms
from clearfit.tables.names import counted, quoted
from clearfit.tables.table import Table

_SHARES_PER_COLUMN = 12
# The change in a share that matters. For a quantile of a normal column, 0.3 is a shift of 0.8
# standard deviations. The mix of levels changes more readily, and does less harm.
_LOST, _MOVED, _REMIXED = 0.2, 0.3, 0.4
# No share of fewer rows than this can differ by more than chance.
_FEWEST_ROWS = 5
# A column with this much leeway rises steadily along the file, as a year does.
_CLOCK_LEEWAY = 0.9
_REMEDIES = {
    "drift": "Check the column's units and coding. If the change is real, fit again on newer rows.",
    "suspect_values": "Correct these cells, or leave them blank if they stand for gaps.",
}


class Drift(NamedTuple):
    """How a column is unlike its training rows. The fields are those of a finding."""

    code: str
    message: str
    columns: list[str]
    remedy: str


class Watch:
    """``see`` each chunk of new rows, and then ask for the ``findings``.

    ``time`` names the column by which the model was split, if it was. That column, and those that
    keep step with it, are expected to run on.
    """

    def __init__(self, encoder: Encoder, time: str | None = None) -> None:
        self._encoder, self._time = encoder, time
        self._numbers, self._texts = encoder.number_profile, encoder.text_profiles
        self._rows = self._sampled = 0
        self._far: dict[int, Far] = {}
        self._noted: set[str] = set()
        # Counts in samples of the rows, each scaled up to its chunk; those of numbers under None.
        self._counts: dict[str | None, np.ndarray] = {}

    def see(self, chunk: Table) -> None:
        """Take in the next rows. A column's first unseen level is added to their notes."""
        self._note_unseen_levels(chunk)
        if self._numbers:
            far_values(self._numbers, chunk, self._rows, self._far)
        self._rows += chunk.rows
        if chunk.rows >= _FEWEST_ROWS:
            self._sampled += chunk.rows
            # A chunk gives its share of a sample of all the rows so far.
            share = -(-SAMPLE_ROWS * chunk.rows // self._sampled)
            rows = thinned(np.arange(chunk.rows), max(share, SAMPLE_ROWS // 10))
            for key, counts in self._count(chunk, rows):
                self._counts[key] = self._counts.get(key, 0) + counts * (chunk.rows / len(rows))

    def findings(self) -> list[Drift]:
        """At most one for each column: the gravest."""
        found: dict[str, Drift] = {}
        for column, sentence, code in self._changes() if self._far or self._sampled else ():
            message = f"Column {quoted(column)} {sentence}."
            found.setdefault(column, Drift(code, message, [column], _REMEDIES[code]))
        return list(found.values())

    def _note_unseen_levels(self, chunk: Table) -> None:
        for step in _closed_categories(self._encoder):
            unseen = _first_unseen(step, chunk[step.column].keys)
            if unseen is not None and step.column not in self._noted:
                self._noted.add(step.column)
                chunk.notes.append(
                    f"Column {quoted(step.column)} has levels that training did not see, such as "
                    f"{quoted(unseen)}. They count as none of the known ones."
                )

    def _count(self, chunk: Table, rows: np.ndarray) -> Iterator[tuple[str | None, np.ndarray]]:
        """The filled cells, those that training has no like of, and those in each known share."""
        if numbers := self._numbers:
            values = chunk.numbers(numbers.columns, rows)
            marked = np.count_nonzero([~np.isnan(values), numbers.outside(values)], axis=2)
            yield None, np.vstack([marked, counts_under(values, numbers.quantiles)])
        for text in self._texts:
            column, words = chunk[text.column], _words_by_column(self._encoder).get(text.column)
            filled = rows[column.values[rows] >= 0]
            strange = words.unknown(column.keys, column.at(filled)).sum() if words else 0
            counts = [len(filled), strange]
            if len(text.slots):
                step = self._encoder.index[text.step]
                slots = step.slots(chunk, filled)
                counts += [np.count_nonzero(slots == slot) for slot in (step.other, *text.slots)]
            yield text.column, np.array(counts)

    def _changes(self) -> Iterator[tuple[str, str, str]]:
        if numbers := self._numbers:
            yield from self._far_values(numbers, are_codes=True)
            # In a column of other units, the far values are only the largest of many wrong ones.
            for place, sentence in self._number_changes(numbers) if self._sampled else ():
                yield numbers.columns[place], sentence, "drift"
            yield from self._far_values(numbers, are_codes=False)
        for text in self._texts if self._sampled else ():
            yield from ((text.column, sentence, "drift") for sentence in self._text_changes(text))

    def _far_values(
        self, profile: NumberProfile, are_codes: bool
    ) -> Iterator[tuple[str, str, str]]:
        for place, far in sorted(self._far.items()):
            if far.is_code == are_codes:
                yield profile.columns[place], far.describe(profile, self._rows), "suspect_values"

    def _number_changes(self, profile: NumberProfile) -> Iterator[tuple[int, str]]:
        filled, outside, *under = self._counts[None]
        for place in np.flatnonzero(self._emptied(profile, filled)).tolist():
            yield place, self._blank(filled[place], profile.count[place], profile.gaps[place])
        chance, some = self._chance(profile.count, filled), np.maximum(filled, 1)
        watched = ~profile.is_date & (filled > 0)
        if self._time is not None:
            watched &= (np.array(profile.columns) != self._time) & (profile.leeway < _CLOCK_LEEWAY)
        for place in np.flatnonzero(
            watched & (outside / some > np.maximum(_LOST, chance))
        ).tolist():
            rows = self._of_rows(outside[place])
            yield place, f"has left its training range ({profile.range(place)}) in {rows}"
        changes = np.abs(under / some - profile.shares)
        moved = changes.max(axis=0) > np.maximum(_MOVED, chance) + profile.leeway
        for place in np.flatnonzero(watched & moved).tolist():
            worst = int(changes[:, place].argmax())
            inclusive, quantile = divmod(worst, len(profile.quantiles))
            value = profile.spell(place, profile.quantiles[quantile, place])
            state = f"{'at most' if inclusive else 'below'} {value}"
            yield place, self._moved(state, under[worst][place], profile.shares[worst, place])

    def _text_changes(self, profile: TextProfile) -> Iterator[str]:
        filled, strange, *counts = self._counts[profile.column]
        if self._emptied(profile, filled):
            yield self._blank(filled, profile.count, profile.gaps)
        if not filled:
            return
        chance = float(self._chance(profile.count, filled))
        if strange / filled - profile.unknown_words > max(_MOVED, chance):
            yield (
                f"has other words in {self._of_rows(filled)}: {strange / filled:.0%} of them are "
                f"unknown, where {profile.unknown_words:.0%} were expected"
            )
        if not counts:
            return
        unknown, *common = counts
        if unknown / filled - profile.unknown > max(_LOST, chance):
            rows = self._of_rows(unknown)
            yield f"has unknown levels in {rows}, where {profile.unknown:.0%} were expected"
        changes = np.abs(np.array(common) / filled - profile.shares)
        if changes.max() > max(_REMIXED, chance) + profile.leeway:
            worst = int(changes.argmax())
            label = self._encoder.index[profile.step].labels[int(profile.slots[worst])]
            yield self._moved(quoted(label), common[worst], profile.shares[worst])

    def _emptied(self, profile: NumberProfile | TextProfile, filled: np.ndarray) -> np.ndarray:
        trained = profile.count + profile.gaps
        lost = profile.count / trained - filled / self._sampled
        return lost > np.maximum(_LOST, self._chance(trained, self._sampled))

    def _chance(self, trained: np.ndarray | int, new: np.ndarray | int) -> np.ndarray:
        """How far apart two samples' shares can be by chance: √(ln(2/α)·(1/n + 1/m) / 2)."""
        tests = _SHARES_PER_COLUMN * len(self._encoder.descriptions)
        inverses = 1 / np.clip(trained, 1, SAMPLE_ROWS) + 1 / np.clip(new, 1, SAMPLE_ROWS)
        return np.sqrt(np.log(2 * tests / FALSE_ALARMS) * inverses / 2)

    def _blank(self, filled: float, count: float, gaps: float) -> str:
        rows = self._of_rows(self._sampled - filled)
        return f"is blank in {rows}, against {gaps / (count + gaps):.0%} in training"

    def _moved(self, state: str, count: float, share: float) -> str:
        return (
            f"has moved: it is {state} in {self._of_rows(count)}, against {share:.0%} in training"
        )

    def _of_rows(self, count: float) -> str:
        rows = counted(self._rows, "row")
        if self._rows <= SAMPLE_ROWS or round(count) == self._rows:
            return f"{round(count):,} of {rows}"
        return f"about {count / self._sampled:.0%} of {rows}"


@remembered
def _words_by_column(encoder: Encoder) -> dict[str, Terms]:
    return {s.column: s for s in encoder.sparse if isinstance(s, Terms) and s.unit == "word"}


@remembered
def _closed_categories(encoder: Encoder) -> list[Levels]:
    """Those that had no rare level, so that even one new level is a surprise."""
    steps = (step for step in encoder.index if isinstance(step, Levels))
    growing = {profile.column for profile in encoder.text_profiles if profile.unknown}
    return [s for s in steps if len(s.keys) and s.other == NO_SLOT and s.column not in growing]


@remembered
def _first_unseen(step: Levels, keys: pl.Series) -> str | None:
    unseen = np.flatnonzero(step.slots_of_keys(keys)[:-1] == NO_SLOT)
    return next((keys[int(at)] for at in unseen if keys[int(at)] not in GAP_WORDS), None)
