"""Learn what time does to a table: a trend with its season, and how fast old rows go stale.

The model is partly linear: link(mean) = g(time) + f(other columns). A quick additive fit of both
says how much is f's. The rest, averaged by time, is a series to forecast, and that forecast is an
offset for whichever learner then fits f. Settings are chosen by fitting on the past and scoring the
horizon that follows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clearfit.evaluation.clock import DAY, YEAR, Clock
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import Rows, RowStore
from clearfit.evaluation.targets import Targets
from clearfit.learners.time.additive import Additive, Dated
from clearfit.learners.time.smoothing import Forecast
from clearfit.learners.time.trend import Trend
from clearfit.tables import Encoder

# The quick fits see about this many rows at most, and fewer of a table of many classes.
_MOST_ROWS, _MOST_SCORES = 8_000, 16_000
_ORIGINS, _FEWEST_TIMES = 3, 6
# A straight line leaves slow changes to the other columns. A broken one claims them for time.
_KNOTS = (2, 24)
# As shares of the table's span.
_HALF_LIVES = (1 / 3, 1 / 10)
# The trend's table runs this many horizons past the last row, with this many entries in each.
_HORIZONS_AHEAD, _ENTRIES_PER_HORIZON = 12, 100
# Forecasts miss by more than their trials did, since the same trials chose the blend.
_OPTIMISM = 1.2


class TimePlan(NamedTuple):
    """With no `knots` there is no trend. A row's weight halves with each `half_life` of its age."""

    column: str
    knots: int = 0
    half_life: float = np.inf


@dataclass(frozen=True)
class Timing:
    """Called on rows, it gives them their offsets and the weights of their ages."""

    plan: TimePlan
    clock: Clock
    trend: Trend | None
    mean_freshness: float

    @property
    def description(self) -> str:
        column, clock = repr(self.plan.column), self.clock
        season = ", with any yearly season" * clock.is_finer_than_a_year
        carried = f"The trend in {column} goes on past the last row{season}."
        words = carried if self.trend else f"No trend in {column} is forecast."
        if np.isfinite(self.plan.half_life):
            life = self.plan.half_life
            age = f"{life:.3g} years" if clock.year else f"{life:.3g} in {column}"
            age = f"{float(f'{life / DAY:.3g}'):,g} days" if clock.year == YEAR else age
            words += f" Old rows count for less: half as much with each {age}."
        return words

    def __call__(self, rows: Rows) -> Rows:
        targets = rows.targets
        if self.trend:
            targets = replace(targets, offset=self.trend.at(self.clock.times(rows)))
        if np.isfinite(self.plan.half_life):
            fresh = _freshness(self.clock.times(rows) - self.clock.end, self.plan.half_life)
            weights = 1.0 if targets.weights is None else targets.weights
            targets = replace(targets, weights=weights * fresh / self.mean_freshness)
        return replace(rows, targets=targets)


def plan_time(objective: Objective, rows: Rows, encoder: Encoder, column: str) -> TimePlan:
    """The trend that forecasts best, and then a half-life if one helps by more than noise."""
    plan, clock, plain = TimePlan(column), Clock.of(rows, column), objective.plain
    dated = Dated.of(_sample(objective, rows), objective, encoder, clock)
    trials = _trials(dated, plain, clock)
    if not trials:
        return plan
    checked = Targets.joined([future.examples.targets for _, future in trials])

    def losses(plan: TimePlan) -> np.ndarray:
        scores = []
        for past, future in trials:
            fit = _additive(plan, plain, past, encoder, clock)
            scores.append(fit.scores(future.examples.blocks))
            if plan.knots:
                forecast = fit.forecast(fit.totals(past))
                scores[-1][:, 0] += fit.offsets(forecast.ahead(future.times), forecast.series)
        return plain.row_losses(checked.y, plain.outputs(np.concatenate(scores)))

    # New rows need not have a column that the encoder has dropped.
    may_trend = not objective.classifies and column in encoder.columns
    # On a series alone, the forecast's own candidates include the model's line and season.
    has_others = bool(set(encoder.columns) - {column})
    plans = [
        plan._replace(knots=n) for n in [*_KNOTS] * may_trend + [0] * (has_others or not may_trend)
    ]
    plan, best = min(((p, losses(p)) for p in plans), key=lambda tried: checked.mean(tried[1]))
    for share in _HALF_LIVES if has_others else ():
        fresher = plan._replace(half_life=share * clock.span)
        gain = best - losses(fresher)
        if checked.mean(gain) <= 2 * checked.standard_error(gain):
            break
        plan, best = fresher, best - gain
    return plan


def learn_time(plan: TimePlan, objective: Objective, store: RowStore, encoder: Encoder) -> Timing:
    """Carry out a plan on all these rows."""
    clock, trend = Clock.of(store.sample, plan.column), None
    if plan.knots:
        dated = Dated.of(_sample(objective, store.sample), objective, encoder, clock)
        fit = _additive(plan, objective.plain, dated, encoder, clock)
        totals = store.sum(lambda rows: fit.totals(Dated.of(rows, objective, encoder, clock)))
        trend = _tabulated(fit, fit.forecast(totals), clock)
    fresh = _freshness(clock.times(store.sample) - clock.end, plan.half_life)
    return Timing(plan, clock, trend, float(fresh.mean()))


def _sample(objective: Objective, rows: Rows) -> Rows:
    return rows.sample(min(_MOST_ROWS, _MOST_SCORES // objective.score_count), seed=0)


def _trials(dated: Dated, objective: Objective, clock: Clock) -> list[tuple[Dated, Dated]]:
    """The last few horizons, each with the rows before it."""
    trials = []
    for origin in clock.step / clock.horizon / 2 - np.arange(1, _ORIGINS + 1):
        past = dated.take(np.flatnonzero(dated.times < origin))
        future = np.flatnonzero((origin <= dated.times) & (dated.times < origin + 1))
        targets = np.unique(past.examples.targets.y)
        is_learnable = len(targets) >= max(2, objective.class_count)
        if is_learnable and len(future) and len(np.unique(past.times)) >= _FEWEST_TIMES:
            trials += [(past, dated.take(future))] if np.ptp(past.times) >= 1 else []
    return trials


def _additive(
    plan: TimePlan, objective: Objective, dated: Dated, encoder: Encoder, clock: Clock
) -> Additive:
    dense = range(dated.examples.blocks.dense.shape[1])
    own = [at for at in dense if plan.column in encoder.features[at].columns]
    fresh = _freshness((dated.times - dated.times.max()) * clock.horizon, plan.half_life)
    return Additive(objective, dated, clock, np.array(own, np.intp), plan.knots, fresh)


def _freshness(since_end: np.ndarray, half_life: float) -> np.ndarray:
    """A row of unknown time counts as old. None falls to 0, which would lose its levels."""
    return np.fmax(np.exp2(np.minimum(since_end, 0.0) / half_life), 1e-3)


def _tabulated(fit: Additive, forecast: Forecast, clock: Clock) -> Trend:
    step, series = clock.horizon / _ENTRIES_PER_HORIZON, forecast.series
    entries = np.arange(-np.ceil(clock.span / step), _HORIZONS_AHEAD * _ENTRIES_PER_HORIZON + 1)
    times = clock.horizons(clock.end + step * entries)
    levels = forecast.at(times)
    # Within a horizon the variance averages that of the trials. It grows between the rates of a
    # wandering level, h, and of a wrong slope, h².
    growth = np.where(times > 0, 0.4 + 1.5 * np.maximum(times, 0) ** 1.5, 0.0)
    errors = _OPTIMISM * np.sqrt(growth * _excess_variance(forecast))
    if forecast.smoother.logs and not fit.objective.log_link:
        errors *= np.maximum(levels, series.values.min())
    elif fit.objective.log_link and not forecast.smoother.logs:
        errors /= series.values.mean()
    start, values = clock.end + step * entries[0], fit.offsets(levels, series)
    return Trend(clock.column, float(start), step, clock.end, values, errors)


def _excess_variance(forecast: Forecast) -> float:
    """How much more the trials missed by than the fit of the same times does.

    For a positive series it is relative to the level, as errors grow with that.
    """
    if not forecast.misses:
        return 0.0
    times, values, weights, forecasts = np.hstack([(*f, said) for f, said in forecast.misses])
    distinct, places = np.unique(times, return_inverse=True)
    fitted = forecast.at(distinct)[places]
    unit = np.maximum(fitted, values.min()) if forecast.smoother.logs else 1.0
    excess = ((values - forecasts) ** 2 - (values - fitted) ** 2) / unit**2
    return max(0.0, float(np.average(excess, weights=weights)))
