"""Forecasts that need no model, against which a model of a table in time is judged."""

from collections.abc import Iterator

import numpy as np

from clearfit.evaluation.clock import DAY, YEAR, Clock
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import Rows
from clearfit.evaluation.targets import Targets

# A day is compared with the same weekday, 52 weeks before.
_WEEKS_OF_A_YEAR = 364 * DAY


def best_naive(
    objective: Objective, train: Rows, test: Rows, column: str
) -> tuple[str, np.ndarray]:
    """The description of the rule that does best on the test rows, and its outputs for them."""
    rules = _rules(objective, train, test, Clock.of(train, column))
    return min(rules, key=lambda rule: objective.mean_loss(test.targets, rule[1]))


def _rules(
    objective: Objective, train: Rows, test: Rows, clock: Clock
) -> Iterator[tuple[str, np.ndarray]]:
    times = clock.times(train)

    def guesses(chosen: np.ndarray) -> np.ndarray:
        totals = objective.totals(train.targets.take(np.flatnonzero(chosen)))
        # One more row like the whole past keeps a class that is absent lately from a share of 0.
        totals = totals + everything / len(train) * objective.classifies
        return objective.guesses(objective.baseline(totals), test.targets)

    everything, what = (
        objective.totals(train.targets),
        "class shares" if objective.classifies else "mean",
    )
    yield f"the {what} of the past", guesses(np.ones(len(train), bool))
    if np.isnan(times).all():
        return
    yield f"the recent {what}", guesses(times >= clock.end - clock.horizon + clock.step / 2)
    if objective.classifies:
        return
    yield "the last value", guesses(times == clock.end)
    if clock.year and clock.step < clock.year / 1.5 and clock.span + 1.5 * clock.step > clock.year:
        yield "the same season a year earlier", _a_year_earlier(train, test, clock, clock.year)


def _a_year_earlier(train: Rows, test: Rows, clock: Clock, year: float) -> np.ndarray:
    """The mean at the training time that is nearest to a whole number of years before."""
    if year == YEAR and clock.step <= 7 * DAY:
        year = _WEEKS_OF_A_YEAR
    times = clock.times(train)
    known = np.flatnonzero(~np.isnan(times))
    distinct, slots = np.unique(times[known], return_inverse=True)
    targets = train.targets.take(known)
    weights = targets.relative_weights
    exposed = np.bincount(slots, weights * _exposure(targets))
    means = np.bincount(slots, weights * targets.y)[exposed > 0] / exposed[exposed > 0]
    distinct = distinct[exposed > 0]
    wanted = np.nan_to_num(clock.times(test), nan=clock.end)
    wanted = wanted - year * np.maximum(np.ceil((wanted - clock.end - clock.step / 2) / year), 0)
    nearest = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, wanted)
    return means[nearest] * _exposure(test.targets)


def _exposure(targets: Targets) -> np.ndarray | float:
    return 1.0 if targets.exposure is None else targets.exposure
