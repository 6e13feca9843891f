"""Forecasts that need no model, against which a model of a table in time is judged."""

from collections.abc import Iterator, Sequence

import numpy as np

from clearfit.evaluation.clock import DAY, YEAR, Clock
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import Rows

# A day is compared with the same weekday, 52 weeks before.
_WEEKS_OF_A_YEAR = 364 * DAY
# The names of series are sought among this many columns, on the rows of the latest times.
_MOST_COLUMNS, _LATEST_TIMES = 50, 8

Rule = tuple[str, np.ndarray]


def best_naive(
    objective: Objective, train: Rows, test: Rows, column: str, columns: Sequence[str] = ()
) -> Rule:
    """The description of the rule that does best on the test rows, and its outputs for them.

    Where some of the other `columns` tell several series apart, rules are also tried on each.
    """
    rules = _rules(objective, train, test, Clock.of(train, column), columns)
    return min(rules, key=lambda rule: objective.mean_loss(test.targets, rule[1]))


def _rules(
    objective: Objective, train: Rows, test: Rows, clock: Clock, columns: Sequence[str]
) -> Iterator[Rule]:
    times, everything = clock.times(train), objective.totals(train.targets)
    what = "class shares" if objective.classifies else "mean"
    yield f"the {what} of the past", objective.guesses(objective.baseline(everything), test.targets)
    if np.isnan(times).all():
        return
    is_recent = times >= clock.end - max(clock.horizon - clock.step / 2, 0.0)
    totals = objective.totals(train.targets.take(np.flatnonzero(is_recent)))
    # One more row like the whole past keeps a class that is absent lately from a share of 0.
    totals = totals + everything / len(train) * objective.classifies
    recent = objective.guesses(objective.baseline(totals), test.targets)
    yield f"the recent {what}", recent
    if objective.classifies:
        return
    names = _series_names(train, times, [x for x in columns[:_MOST_COLUMNS] if x != clock.column])
    has_year = clock.year and clock.span + 1.5 * clock.step > clock.year
    has_season = has_year and clock.is_finer_than_a_year and clock.column in test.table.names
    for by in ([], names) if names else ([],):
        each = f", for each {' and '.join(map(repr, by))}" if by else ""
        own, wanted = np.split(_numbered([train, test], by), [len(train)])
        level = _means(train, np.where(is_recent, own, -1), test, wanted, recent)
        yield f"the recent mean{each}", level
        last = np.where(times == clock.end, own, -1)
        yield f"the last value{each}", _means(train, last, test, wanted, level)
        if has_season and clock.year:
            distinct = np.unique(times[~np.isnan(times)])
            slots = np.where(
                np.isnan(times), -1, own * len(distinct) + distinct.searchsorted(times)
            )
            earlier = wanted * len(distinct) + _a_year_earlier(distinct, test, clock, clock.year)
            yield (
                f"the same season a year earlier{each}",
                _means(train, slots, test, earlier, level),
            )


def _means(
    train: Rows, keys: np.ndarray, test: Rows, wanted: np.ndarray, otherwise: np.ndarray
) -> np.ndarray:
    """For each test row, the mean of the training rows with the key that it wants, if any."""
    own, new = (1.0 if x.targets.exposure is None else x.targets.exposure for x in (train, test))
    distinct, slots = np.unique(keys, return_inverse=True)
    weights, at = train.targets.relative_weights, distinct[:-1].searchsorted(wanted)
    totals, exposed = (np.bincount(slots, weights * x)[at] for x in (train.y, own))
    is_known = (distinct[at] == wanted) & (exposed > 0)
    return np.divide(totals * new, exposed, out=otherwise.copy(), where=is_known)


def _a_year_earlier(distinct: np.ndarray, test: Rows, clock: Clock, year: float) -> np.ndarray:
    """The positions of the `distinct` times that are nearest to a whole number of years before."""
    if year == YEAR and clock.step <= 7 * DAY:
        year = _WEEKS_OF_A_YEAR
    wanted = np.nan_to_num(clock.times(test), nan=clock.end)
    wanted = wanted - year * np.maximum(np.ceil((wanted - clock.end - clock.step / 2) / year), 0)
    return np.searchsorted((distinct[1:] + distinct[:-1]) / 2, wanted)


def _series_names(rows: Rows, times: np.ndarray, columns: Sequence[str]) -> list[str]:
    """The columns whose values together name a series, as a shop and a product do.

    Such a column parts the rows of each time into about as many sets as it has values. A
    measurement has many more values than that.
    """
    latest = np.flatnonzero(times >= np.unique(times[~np.isnan(times)])[-_LATEST_TIMES:][0])
    rows = rows.take(latest)
    slots = np.unique(times[latest], return_inverse=True)[1]

    def counts(by: list[str]) -> tuple[int, int]:
        """Of the series, and of their pairs with a time."""
        series = _numbered([rows], by)
        return series.max() + 1, len(np.unique(series * _LATEST_TIMES + slots))

    names: list[str] = []
    while (pairs := counts(names)[1]) < len(rows):
        tried = {name: counts([*names, name]) for name in columns}
        fuller = {
            name: more
            for name, (series, more) in tried.items()
            if more > 1.5 * pairs and more > series * (slots.max() + 1) / 2
        }
        if not fuller:
            break
        names.append(max(fuller, key=fuller.__getitem__))
    return names


def _numbered(parts: Sequence[Rows], columns: Sequence[str]) -> np.ndarray:
    """For the rows of all the parts, numbers that are equal where all these columns are."""
    numbers = np.zeros(sum(map(len, parts)), np.intp)
    for name in columns:
        cells = np.concatenate([rows.table[name].comparable[rows.index] for rows in parts])
        distinct, codes = np.unique(cells, return_inverse=True)
        numbers = np.unique(numbers * len(distinct) + codes, return_inverse=True)[1]
    return numbers
