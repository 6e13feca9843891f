"""The quick additive fit that parts time's effect from that of the other columns."""

from dataclasses import dataclass, replace

import numpy as np

from clearfit.evaluation.clock import Clock
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import Rows
from clearfit.evaluation.targets import Targets
from clearfit.learners.linear.fitting import Sample, fit_linear
from clearfit.learners.problem import Examples
from clearfit.learners.time.smoothing import Forecast, Series, Smoother, harmonics, hats
from clearfit.tables import Blocks, Encoder

# A series has this many times at most. Times between them are pooled.
_MOST_TIMES = 1024
# Each of this many numbers may bend at these quantiles.
_BENT_COLUMNS, _BENDS = 24, (0.2, 0.4, 0.6, 0.8)
# The basis of time is this much larger than a standardised column, and so as good as unpenalised.
_TIME_GAIN, _L2 = 30.0, 1.0


@dataclass(frozen=True)
class Dated:
    """Examples with their times, in horizons before the clock's end."""

    examples: Examples
    times: np.ndarray

    @classmethod
    def of(cls, rows: Rows, objective: Objective, encoder: Encoder, clock: Clock) -> "Dated":
        times = clock.horizons(clock.times(rows))
        rows, times = rows.take(np.flatnonzero(~np.isnan(times))), times[~np.isnan(times)]
        blocks = encoder.encode(rows.table, rows.index)
        return cls(Examples(blocks, objective.to_learn(rows.targets)), times)

    def take(self, positions: np.ndarray) -> "Dated":
        return Dated(self.examples.take(positions), self.times[positions])


class Additive:
    """Ridge on broken lines in the numbers, the other features, and a basis of time.

    With `knots`, that basis is a broken line and a season, in place of the dense features `own`,
    which are the time itself. `freshness` multiplies the rows' weights.
    """

    def __init__(
        self,
        objective: Objective,
        dated: Dated,
        clock: Clock,
        own: np.ndarray,
        knots: int,
        freshness: np.ndarray,
    ) -> None:
        blocks, targets = dated.examples
        self.objective, self.clock = objective, clock
        self.knots = np.linspace(dated.times.min(), dated.times.max(), knots)
        others = np.setdiff1d(np.arange(blocks.dense.shape[1]), own)
        self.straight = others if knots else np.arange(blocks.dense.shape[1])
        self.bent = others[:_BENT_COLUMNS]
        self.bends = np.quantile(blocks.dense[:, self.bent], _BENDS, axis=0)
        weights = targets.relative_weights * freshness
        basis = self._basis(dated.times)
        examples = Examples(
            self._features(blocks, basis), Targets(targets.y, weights / weights.mean())
        )
        self.predictor = fit_linear(objective, Sample.of(examples), _L2)
        self.basis_size = basis.shape[1]
        self.level = (basis @ self.predictor.coef[: self.basis_size]).mean(axis=0)
        self.centre = float(self.scores(blocks).mean())

    def scores(self, blocks: Blocks) -> np.ndarray:
        """What the other columns say, at the mean level of time."""
        no_time = np.zeros((len(blocks), self.basis_size))
        return self.predictor.scores(self._features(blocks, no_time)) + self.level

    def totals(self, dated: Dated) -> np.ndarray:
        """Sums by time that give the series. Those of several blocks of rows can be added."""
        blocks, targets = dated.examples
        weights = np.ones(len(targets)) if targets.weights is None else targets.weights
        others = self.scores(blocks)[:, 0] - self.centre
        if self.objective.log_link:
            # The level c that solves the score equation Σ w·μ¹⁻ᵖ·(y − cμ) = 0.
            values = targets.y * np.exp(-others)
            weights = weights * np.exp((2 - self.objective.power) * others)
        else:
            values = targets.y - others
        span = self.clock.span / self.clock.horizon
        slots = ((1 + dated.times / span) * (_MOST_TIMES - 1)).round().clip(0, _MOST_TIMES - 1)
        sums = (weights * dated.times, weights * values, weights)
        return np.array([np.bincount(slots.astype(np.intp), part, _MOST_TIMES) for part in sums])

    def forecast(self, totals: np.ndarray) -> Forecast:
        """Of the target's level, in the units in which it is learned."""
        times, values, weights = totals[:, totals[2] > 0]
        series = Series(times / weights, values / weights, weights / weights.mean())
        step = float(np.median(np.diff(series.times))) if len(weights) > 1 else 1.0
        smoother = Smoother(self.clock.period, step, logs=bool(series.values.min() > 0))
        return Forecast.of(smoother, series)

    def offsets(self, levels: np.ndarray, series: Series) -> np.ndarray:
        """Levels as moves of the score."""
        if not self.objective.log_link:
            return levels - self.centre
        # A falling line reaches 0, where the logarithm does not follow.
        floor = max(series.values.min() / 2, series.values.mean() / 100, np.finfo(float).tiny)
        return np.log(np.maximum(levels, floor)) - self.centre

    def _basis(self, times: np.ndarray) -> np.ndarray:
        if not len(self.knots):
            return np.empty((len(times), 0))
        has_season = self.clock.period and np.ptp(self.knots) > self.clock.period
        period = self.clock.period if has_season else None
        season = harmonics(times, period, self.clock.step / self.clock.horizon)
        return _TIME_GAIN * np.hstack([hats(times, self.knots), season])

    def _features(self, blocks: Blocks, basis: np.ndarray) -> Blocks:
        hinges = (np.maximum(blocks.dense[:, self.bent] - bend, 0.0) for bend in self.bends)
        return replace(blocks, dense=np.hstack([basis, blocks.dense[:, self.straight], *hinges]))
