"""Leaks: a few columns that give the target away, exactly or nearly.

One search serves both the check that stops a fit and the finding. It looks for one column from
which the target can be looked up, and for short formulas, by forward selection and then backward
elimination.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clearfit.diagnosis.display import listed, sentence
from clearfit.diagnosis.matrices import largest, standardised, standardised_ranks
from clearfit.diagnosis.study import Columns, Study
from clearfit.diagnosis.trials import Symptom

SEARCHED_ROWS = 2000
# A fit with this many rows to spare is no coincidence.
_SPARE_ROWS = 8
_FEWEST_ROWS, _MOST_TARGETS, _MOST_OTHERS = 20, 5, 200
# The most columns in a near formula, in an exact one, and in a plain total such as that of months.
_NEAR_COLUMNS, _EXACT_COLUMNS, _LONGEST_SUM = 3, 5, 24
# Numbers with more distinct values than this are measurements, not codes.
_MOST_CODES = 32
# Relative to the target's spread: what float32 may lose, and the most that rounding may excuse.
_FLOAT_ERROR, _ROUNDING_ERROR = 2e-6, 1e-3
# Shares of the target's variance left unexplained, by one column and by several. Below the first
# figure a leak is the likeliest cause. Up to the second, a true and precise law is as likely,
# unless the other columns also predict the target: real causes that a leak makes redundant.
_ONE_COLUMN, _SEVERAL_COLUMNS = (5e-4, 1.2e-2), (1e-5, 1.2e-3)


class Leak(NamedTuple):
    columns: list[int]
    evidence: str
    exact: bool = False


def check_leakage(study: Study) -> list[Symptom]:
    columns, y = study.columns, study.train.targets.y
    if len(y) < _FEWEST_ROWS:
        return []
    for target in y.reshape(len(y), -1).T[:_MOST_TARGETS]:
        for leak in find_leaks(columns, target, study.objective.classifies):
            names = columns.named(leak.columns)
            if not set(names) <= set(study.kept):
                verb, them = ("gives", "Is it") if len(names) == 1 else ("give", "Are they")
                evidence = f"100% of it is {leak.evidence}" if leak.exact else leak.evidence
                message = sentence(f"{listed(names)} {verb} the target away: {evidence}")
                question = f" {them} known beforehand? If not, the scores promise too much."
                return [Symptom("leakage", message + question, names)]
    return []


def find_leaks(columns: Columns, y: np.ndarray, classifies: bool) -> Iterator[Leak]:
    """Leaks of every kind. A leak leaves other columns, or it is all there is to learn."""
    for search in (_class_leaks, exact_leaks) if classifies else (exact_leaks, _number_leaks):
        yield from (leak for leak in search(columns, y) if len(leak.columns) < len(columns.names))


def exact_leaks(columns: Columns, y: np.ndarray) -> Iterator[Leak]:
    for at in _repeating(columns.values):
        if _is_relabelling(columns.values[:, at], columns.is_category[at], y):
            yield Leak([at], "a relabelling", exact=True)
    for how, logs in ("a sum or a rescaling", False), ("a product or a ratio", True):
        numbers = np.flatnonzero(~columns.many_levels)
        while len(numbers):
            formulas = _formulas(columns.values[:, numbers], y, logs)
            shortest = next((formula for formula in formulas if formula.exact), None)
            if shortest is None or not (
                len(shortest.chosen) <= _EXACT_COLUMNS or shortest.is_total
            ):
                break
            yield Leak(sorted(numbers[shortest.chosen].tolist()), how, exact=True)
            numbers = np.delete(numbers, shortest.chosen)


def _repeating(values: np.ndarray) -> list[int]:
    """The columns in which values or gaps repeat, without which nothing can be looked up."""
    ordered = np.sort(values, axis=0)
    return np.flatnonzero((~(ordered[1:] > ordered[:-1])).sum(axis=0) >= _SPARE_ROWS).tolist()


def _levels(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _is_relabelling(values: np.ndarray, is_category: bool, y: np.ndarray) -> bool:
    """Whether values and targets pair off one to one, wherever the column is filled in."""
    filled = ~np.isnan(values)
    y = y[filled]
    _, first, level = np.unique(values[filled], return_index=True, return_inverse=True)
    levels = len(first)
    repeated = len(y) >= max(2 * levels, levels + _SPARE_ROWS, len(values) / 2)
    if not (repeated and (y[first][level] == y).all() and 1 < levels == len(np.unique(y[first]))):
        return False
    # Where each subject has several rows, any two fine measurements of it pair off.
    are_measurements = levels > _MOST_CODES and not is_category and y.dtype.kind == "f"
    return not are_measurements or len(np.unique(np.sign(np.diff(y[first])))) == 1


def _number_leaks(columns: Columns, y: np.ndarray) -> Iterator[Leak]:
    numbers, unit_y = np.flatnonzero(~columns.many_levels), standardised(y[:, None])[:, 0]
    if not unit_y.any():
        return
    Z = standardised(columns.values[:, numbers])
    straight = 1 - (unit_y @ Z / len(y)) ** 2
    variance = "the target's variance"
    found = [
        ([at], _left_by_levels(columns.values[:, at], unit_y), variance)
        for at in np.flatnonzero(columns.many_levels).tolist()
    ]
    if len(best := largest(-straight, 5)):
        ranks = standardised_ranks(np.column_stack([Z[:, best], y]))
        ordered = 1 - (ranks[:, -1] @ ranks[:, :-1] / len(y)) ** 2
        # One outlier shared with the target explains nearly all its variance, but not its order.
        if len(copies := best[(straight[best] < _ONE_COLUMN[1]) & (ordered < 0.5)]):
            found.append((numbers[copies].tolist(), straight[copies].max(), variance))
        found.append(([numbers[best[ordered.argmin()]]], ordered.min(), "the target's order"))
        found += [
            (numbers[formula.chosen].tolist(), formula.unexplained, variance)
            for formula in _formulas(columns.values[:, numbers], y, logs=False)
            if 1 < len(formula.chosen) <= _NEAR_COLUMNS
        ]
    related = largest(-straight, min(_MOST_OTHERS, len(y) // 3))
    for chosen, left, of_what in sorted(found, key=lambda each: each[1] > _ONE_COLUMN[0]):
        certain, possible = _ONE_COLUMN if len(chosen) == 1 else _SEVERAL_COLUMNS
        own, others = np.isin(numbers, chosen), related[~np.isin(numbers[related], chosen)]
        if left < certain or (
            left < possible and _displaces(Z[:, own], Z[:, others], unit_y, left)
        ):
            share = f"{min(1 - left, 0.999999):.{4 if left < 1e-4 else 2}%}"
            subject = "alone it explains" if len(chosen) == 1 else "together they explain"
            yield Leak(chosen, f"{subject} {share} of {of_what}")


def _left_by_levels(values: np.ndarray, unit_y: np.ndarray) -> float:
    """The share of the variance that remains within the levels: 1 − adjusted R²."""
    level = _levels(values)
    counts = np.bincount(level)
    if len(counts) > len(level) / 5:
        return 1.0
    within = unit_y - (np.bincount(level, unit_y) / counts)[level]
    return float(within @ within / (len(level) - len(counts)))


def _displaces(own: np.ndarray, others: np.ndarray, unit_y: np.ndarray, left: float) -> bool:
    """Whether the other columns predict the target too, yet add nothing to the leak's `own`."""

    def unexplained(Z: np.ndarray) -> float:
        residuals = unit_y - Z @ np.linalg.lstsq(Z, unit_y)[0]
        return float(residuals @ residuals / (len(Z) - 1 - Z.shape[1]))

    # The same measurement in other units is no cause of its own.
    others = others[:, np.abs(own.T @ others).max(axis=0, initial=0) < 0.999 * len(unit_y)]
    alone = unexplained(others)
    if own.shape[1] <= 1:
        return alone < 0.88 - 3 * (2 * others.shape[1]) ** 0.5 / len(unit_y)
    return alone < 0.5 and unexplained(np.hstack([own, others])) > 0.5 * left


def _class_leaks(columns: Columns, y: np.ndarray) -> Iterator[Leak]:
    """Columns that merely separate the classes still vary within them, and are no leak."""
    y = _levels(y)
    counts = np.bincount(y)
    guessing_mistakes = len(y) - counts.max()
    if guessing_mistakes < _FEWEST_ROWS / 2:
        return
    found = []
    # A column that is nearly constant within each class is the label in other units.
    Z = standardised(columns.values)
    centres = np.eye(len(counts))[y].T @ Z / counts[:, None]
    copies = np.flatnonzero(counts @ centres**2 / len(y) > 1 - _ONE_COLUMN[1])
    if 0 < len(copies) <= max(_NEAR_COLUMNS, len(counts)):
        near = centres[:, copies]
        nearest = np.argmax(Z[:, copies] @ near.T - (near**2).sum(axis=1) / 2, axis=1)
        found.append((copies.tolist(), np.sum(nearest != y)))
    for at in _repeating(columns.values):
        level = _levels(columns.values[:, at])
        most = len(y) // 5 if columns.is_category[at] else min(2 * len(counts) + 1, len(y) // 5)
        if level.max() >= most:
            # Like an amount that is 0, or blank, unless the event has happened.
            level = (level == np.bincount(level).argmax()).astype(np.intp)
        votes = np.bincount(level * len(counts) + y, minlength=(level.max() + 1) * len(counts))
        found.append(([at], len(y) - votes.reshape(-1, len(counts)).max(axis=1).sum()))
    for chosen, mistakes in found:
        if mistakes <= 0.1 * guessing_mistakes:
            yield Leak(
                _with_twins(columns, chosen),
                f"the class can be read off in {1 - mistakes / len(y):.1%} of rows, where "
                f"guessing gets {counts.max() / len(y):.1%}",
            )


def _with_twins(columns: Columns, chosen: list[int]) -> list[int]:
    """With the columns in nearly the same order as the first, which would take its place."""
    ranks = standardised_ranks(columns.values)
    twins = np.abs(ranks[:, chosen[0]] @ ranks) > 0.95 * len(ranks)
    return np.union1d(chosen, np.flatnonzero(twins)).tolist()


class _Formula(NamedTuple):
    """A least-squares fit on the rows that have all of the `chosen` columns."""

    chosen: list[int]
    weights: np.ndarray
    unexplained: float
    exact: bool
    weakest: int

    @property
    def is_total(self) -> bool:
        return np.allclose(np.abs(self.weights), abs(self.weights[0]), rtol=1e-2, atol=0)


def _formulas(X: np.ndarray, y: np.ndarray, logs: bool) -> list[_Formula]:
    """Formulas that all but give `y`, or its logarithm from theirs. The shortest comes first.

    The parts of a difference may each be unrelated to the target, so forward selection picks up
    bystanders on its way to them, which are then taken out again.
    """
    if logs:
        X, y = (np.log(np.where(values > 0, values, np.nan)) for values in (X, y))
    X, y = X[np.isfinite(y)], y[np.isfinite(y)]
    formula = None
    for column in _forward_selection(X, y):
        formula = _fit(X, y, [*(formula.chosen if formula else []), column], logs) or formula
        if formula and formula.exact:
            break
    formulas = []
    while formula and (formula.exact or formula.unexplained < _SEVERAL_COLUMNS[1]):
        formulas.append(formula)
        fewer = [column for column in formula.chosen if column != formula.weakest]
        formula = _fit(X, y, fewer, logs) if fewer else None
    return formulas[::-1]


def _forward_selection(X: np.ndarray, y: np.ndarray) -> Iterator[int]:
    """Orthogonal least squares: next comes the column that explains most of what is left of `y`."""
    if len(y) <= _SPARE_ROWS:
        return
    X, left = standardised(X) * (np.isfinite(X).mean(axis=0) >= 0.5), standardised(y[:, None])[:, 0]
    squares = np.einsum("ij,ij->j", X, X)
    spent = 1e-12 * squares
    basis = np.empty((len(y), 0))
    for _ in range(min(_LONGEST_SUM, len(y) - _SPARE_ROWS)):
        gains = (left @ X) ** 2 / np.where(squares > spent, squares, np.inf)
        best = int(gains.argmax())
        if gains[best] == 0:
            return
        yield best
        direction = X[:, best] - basis @ (X[:, best] @ basis)
        direction /= np.linalg.norm(direction)
        basis = np.column_stack([basis, direction])
        left = left - direction * (direction @ left)
        squares -= (direction @ X) ** 2
        squares[best] = 0


def _fit(X: np.ndarray, y: np.ndarray, chosen: list[int], logs: bool) -> _Formula | None:
    """None if too few rows are complete. A fit is exact if rounding explains every error."""
    X = X[:, chosen]
    complete = np.isfinite(X).all(axis=1)
    if complete.sum() < max(len(chosen) + _SPARE_ROWS, len(y) / 2):
        return None
    X, y = X[complete], y[complete]
    centred, y_centred = X - X.mean(axis=0), y - y.mean()
    spread, units = np.abs(y_centred).mean(), np.abs(centred).max(axis=0)
    if y.min() == y.max() or not units.all():
        return None
    centred /= units
    inverse = np.linalg.pinv(centred)
    scaled_weights = inverse @ y_centred
    errors, weights = np.abs(y_centred - centred @ scaled_weights), scaled_weights / units
    exact = errors.mean() <= _ROUNDING_ERROR * spread
    if exact:
        rounding = _last_place(y, logs) + sum(
            abs(weight) * _last_place(x, logs) for weight, x in zip(weights, X.T, strict=True)
        )
        # An error of a twentieth of the spread is a real difference, however coarse the digits.
        allowed = _FLOAT_ERROR * (spread + np.abs(y_centred)) + np.minimum(rounding, 0.05 * spread)
        exact = (errors <= allowed).all()
    t_values = np.abs(scaled_weights) / np.linalg.norm(inverse, axis=1)
    unexplained = (np.hypot.reduce(errors) / np.hypot.reduce(y_centred)) ** 2
    return _Formula(chosen, weights, float(unexplained), bool(exact), chosen[t_values.argmin()])


def _last_place(values: np.ndarray, logs: bool) -> np.ndarray | float:
    """The unit of the last decimal that the numbers were written with, on the scale searched."""
    written = np.exp(values) if logs else values
    for decimals in range(8):
        shifted = written * 10.0**decimals
        if np.allclose(shifted, shifted.round(), rtol=1e-13, atol=1e-6):
            return 10.0**-decimals / (written if logs else 1.0)
    return 0.0
