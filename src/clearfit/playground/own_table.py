"""The user's own table as points: two columns of numbers, and one to predict."""

import contextlib
import os
import re
from dataclasses import replace

import numpy as np

from clearfit.errors import InputError
from clearfit.playground.datasets import Axis, Points
from clearfit.playground.features import REACH
from clearfit.playground.settings import MAX_POINTS, Settings
from clearfit.tables import Column, ReadOptions, read_table, read_target
from clearfit.tables.names import quoted

MAX_COLUMNS = 1000
MIN_POINTS = 4
# As many as there are colours that colour-blind people can tell apart.
MAX_CLASSES = 8
# The share of the map that the points span, leaving a border.
FILL = 0.92
_TARGET_NAMES = ("target", "label", "class", "species", "outcome")
_MOST_NOTES, _MOST_GUESSES = 3, 10
_ROLES = ("x1", "x2", "target")
# The page's control for each option of the command line that it has.
_CONTROLS = {"--no-header": "First row", "--decimal": "Decimal mark"}


class OwnTable:
    """`numbers` are the columns that can be drawn, and `targets` those that can be predicted.

    A column that can be read in two ways is left out, and a stray cell among numbers is a gap, so
    that neither stands in the way of the other columns. The `notes` say so.
    """

    def __init__(self, source: object, options: ReadOptions, name: str = "") -> None:
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else "table.csv"
        self.name, self.options = name or path, options
        table = read_table(source, options, drop_unclear=True)
        if len(table.names) > MAX_COLUMNS:
            raise InputError(
                f"{self.name} has over {MAX_COLUMNS:,} columns, the playground's limit."
            )
        self._strays = {name: each.doubt for name, each in table.columns.items() if each.doubt}
        trusted = {name: replace(each, doubt="") for name, each in table.columns.items()}
        self.table, columns = replace(table, columns=trusted), trusted.values()
        unclear = [
            f"Left out {quoted(column)}: {for_the_page(reason, '')}".rstrip(". ") + "."
            for column, reason in table.dropped.items()
        ]
        self.notes = [*table.notes, *unclear[:_MOST_NOTES]]
        self.numbers = [column.name for column in columns if _is_drawable(column)]
        spare_numbers = self.numbers if len(self.numbers) > 2 else []
        self.targets = [c.name for c in columns if c.name in spare_numbers or _has_few_labels(c)]
        if len(self.numbers) < 2 or not self.targets:
            needs = (
                "The playground needs two columns of numbers to draw, and a third to predict: "
                f"numbers, or up to {MAX_CLASSES} classes. {self.name} lacks them."
            )
            raise InputError(" ".join([needs, *unclear[:1]]))

    def fitting(self, settings: Settings) -> Settings:
        """`settings` turned to this table, keeping their columns only if it has them all."""
        if settings.target in self.targets and {settings.x1, settings.x2} <= set(self.numbers):
            return settings.changed(dataset="file")
        return settings.changed(dataset="file", x1="", x2="", target="", task="auto")

    def swapped(self, settings: Settings, earlier: Settings) -> Settings:
        """A column that is chosen for another's role trades places with the one it displaces."""
        new, old = ({role: getattr(each, role) for role in _ROLES} for each in (settings, earlier))
        displaced = {new[role]: old[role] for role in _ROLES if new[role] != old[role]}
        trades = {
            role: displaced[name]
            for role, name in new.items()
            if name == old[role]
            and displaced.get(name) in (self.targets if role == "target" else self.numbers)
        }
        return settings.changed(**trades)

    def with_columns(self, settings: Settings) -> Settings:
        """`settings` with three different columns, choosing those that are blank or repeated."""
        if settings.target:
            return self._with_axes(settings, self.table[settings.target].name)
        guesses = sorted(self.targets, key=self._target_drawbacks)
        for target in guesses[:_MOST_GUESSES]:
            with contextlib.suppress(InputError):
                chosen = self._with_axes(settings, target)
                self.points(chosen.changed(task="auto"))
                return chosen
        return self._with_axes(settings, guesses[0])

    def _with_axes(self, settings: Settings, target: str) -> Settings:
        first, second = (name and self.table[name].name for name in (settings.x1, settings.x2))
        if unfit := {first, second} - {"", *self.numbers}:
            raise InputError(
                f"The column {min(unfit)!r} cannot be drawn: it needs numbers that vary."
            )
        if len(set(self.numbers) - {target}) < 2:
            raise InputError(f"Beside the target {target!r}, two columns of numbers are needed.")
        if first in ("", target):
            first = self._best_axis(besides=(second, target))
        if second in ("", first, target):
            second = self._best_axis(besides=(first, target))
        return settings.changed(x1=first, x2=second, target=target)

    def points(self, settings: Settings) -> Points:
        task = None if settings.task == "auto" else settings.task
        column = self.table[settings.target]
        if task == "regression" and column.kind == "text":
            raise InputError(f"{column.name!r} holds text, so it can only be predicted as classes.")
        target = read_target(column, task)
        if len(target.classes) > MAX_CLASSES and task is None and column.kind == "number":
            target = read_target(column, "regression")
        if len(target.classes) > MAX_CLASSES:
            raise InputError(
                f"{target.name!r} has {len(target.classes):,} classes; the playground draws up to "
                f"{MAX_CLASSES}."
            )
        pairs = np.column_stack([self.table[name].values for name in (settings.x1, settings.x2)])
        complete = np.flatnonzero(target.known & np.isfinite(pairs).all(axis=1))
        if len(complete) < MIN_POINTS:
            raise InputError(
                f"Fewer than {MIN_POINTS} rows have all three of these columns filled in."
            )
        rows = np.random.default_rng(settings.data_seed).permutation(complete)[:MAX_POINTS]

        used = [getattr(settings, role) for role in _ROLES]
        strays = [self._strays[name] for name in used if name in self._strays]
        notes = [*self.notes, *(for_the_page(each, "Such cells count as gaps.") for each in strays)]
        if gaps := self.table.rows - len(complete):
            notes.append(f"Rows left out for a gap: {gaps:,}.")
        if len(rows) < len(complete):
            notes.append(f"A sample of {len(rows):,} of the {len(complete):,} rows is used.")
        across, first = _centred(settings.x1, pairs[rows, 0], FILL)
        up, second = _centred(settings.x2, pairs[rows, 1], FILL)
        targets, span = target.values[rows], Axis(target.name, -1.0, 1.0)
        if not target.classes:
            targets, span = _centred(target.name, targets, 1.0)
        # An estimator takes no fractions as classes.
        classes = [str(each) if isinstance(each, float) else each for each in target.classes]
        coordinates = REACH * np.column_stack([across, up])
        return Points(coordinates, targets, classes or None, (first, second), span, tuple(notes))

    def _best_axis(self, besides: tuple[str, str]) -> str:
        filled = ~np.any([self.table[name].gaps for name in besides if name], axis=0)

        def drawbacks(name: str) -> tuple[bool, bool]:
            """Gaps in most of the rows that the other columns fill; or a dull picture."""
            values = self.table[name].values
            is_sparse = 2 * np.isfinite(values[filled]).sum() <= filled.sum()
            counts_rows = np.all(np.diff(values) == 1)
            return is_sparse, bool(counts_rows or len(np.unique(values)) < min(10, len(values) / 2))

        return min((name for name in self.numbers if name not in besides), key=drawbacks)

    def _target_drawbacks(self, name: str) -> tuple[bool, bool, int]:
        """A target is mostly filled in, may be named as one, and usually comes last."""
        is_sparse = bool(self.table[name].gaps.mean() > 0.5)
        return is_sparse, name.lower() not in _TARGET_NAMES, -self.targets.index(name)


def for_the_page(message: str, otherwise: str) -> str:
    """The reader's remedies name options of the command line. These become the page's controls."""
    first, *rest = re.split(r"(?<=\.) (?=[A-Z])", message)
    kept = [first, *(sentence for sentence in rest if " --" not in sentence)]
    if len(kept) <= len(rest):
        controls = [control for option, control in _CONTROLS.items() if option in message]
        kept.append(f"Say which under {controls[0]}." if controls else otherwise)
    return " ".join(kept)


def _is_drawable(column: Column) -> bool:
    if column.kind != "number":
        return False
    known = column.values[np.isfinite(column.values)]
    return len(known) > 1 and known.min() < known.max()


def _has_few_labels(column: Column) -> bool:
    return column.kind == "text" and 2 <= len(column.levels) <= MAX_CLASSES


def _centred(name: str, values: np.ndarray, fill: float) -> tuple[np.ndarray, Axis]:
    """`values` moved into the range from −`fill` to `fill`, and what −1 and 1 stand for."""
    low, high = float(values.min()) / 2, float(values.max()) / 2
    middle, reach = low + high, (high - low) / fill or 1.0
    if not 1e-150 < reach < 1e150:
        raise InputError(f"The numbers of {name!r} are too large or too close together to draw.")
    return (values - middle) / reach, Axis(name, middle - reach, middle + reach)
