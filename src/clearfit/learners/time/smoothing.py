"""Forecast one series by discounted least squares (Brown, 1963), with a blend of settings.

Each candidate fits level + slope·t + a Fourier season, with weights 2^(−age / half-life), to the
series or to its logarithm. They are weighed by their errors from rolling origins. Time is counted
in horizons: how far ahead a forecast is judged.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_HALF_LIVES = np.array([0.5, 1, 2, 4, 8, np.inf])
# How much of the slope goes on into the future.
_SLOPE_SHARES = np.array([0.0, 0.5, 1.0])
# The latest residuals may move the level, with these half-lives. So it can turn within a season.
_LEVEL_HALF_LIVES = np.array([0.1, 0.35])
# A candidate's weight is its error to the power −16, over ten origins half a horizon apart, each
# counting 0.8 of the next. On 35 public series, 10 to 20 origins and powers from 8 to 32 did about
# equally well, and repeating the last year as a further candidate gained nothing.
_ORIGINS, _SHARPNESS, _DISCOUNT = 10, 16, 0.8
_MOST_HARMONICS = 12
# Within a single period, a season cannot be told from a trend.
_PERIODS_FOR_A_SEASON = 1.2
_MOST_KNOTS = 40
# A fit to logarithms may rise this far above the series, so that a long extrapolation stays finite.
_MOST_LOG_GROWTH = np.log(1000.0)


class Series(NamedTuple):
    """Values at rising times."""

    times: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    def take(self, chosen: np.ndarray) -> "Series":
        return Series(*(part[chosen] for part in self))


def harmonics(times: np.ndarray, period: float | None, step: float) -> np.ndarray:
    """Cosines, then sines, of the multiples of a period's frequency that this `step` can show."""
    count = 0 if period is None else min(_MOST_HARMONICS, int(period / step / 2 + 0.25))
    angles = 2 * np.pi / (period or 1.0) * times[:, None] * np.arange(1, count + 1)
    return np.hstack([np.cos(angles), np.sin(angles)])


@dataclass(frozen=True)
class Smoother:
    """The candidates for a series with a season of `period`, whose times are `step` apart.

    With `logs`, the series is positive and its logarithm is fitted too.
    """

    period: float | None
    step: float
    logs: bool

    def candidates(self, series: Series, origin: float, times: np.ndarray) -> np.ndarray:
        """(candidates, times): the fits around `origin`, carried on to `times`."""
        known, wanted = (self._basis(t, origin) for t in (series.times, times))
        Y = np.column_stack([series.values, *([np.log(series.values)] if self.logs else [])])
        ages = np.abs(series.times - origin)
        ages -= ages.min()
        weights = series.weights * np.exp2(-ages / _HALF_LIVES[:, None])
        weighted = known.T * weights[:, None]
        gram, moments = weighted @ known, weighted @ Y
        coef = np.concatenate(
            [np.linalg.solve(gram + np.diag(ridge), moments) for ridge in self._ridges(series)]
        )
        recent = series.weights * np.exp2(-ages / _LEVEL_HALF_LIVES[:, None])
        recent /= recent.sum(axis=1, keepdims=True)
        moves = recent @ Y - (recent @ known) @ coef
        moves = np.concatenate([np.zeros_like(moves[:, :1]), moves], axis=1)
        ahead = np.maximum(times - series.times[-1], 0.0)
        unused = (1 - _SLOPE_SHARES[:, None, None]) * ahead[:, None] * coef[:, None, None, 1]
        # Axes: half-life and season, slope share, move of the level, time, scale.
        fits = ((wanted @ coef)[:, None] - unused)[:, :, None] + moves[:, None, :, None]
        if self.logs:
            fits[..., 1] = np.exp(np.minimum(fits[..., 1], Y[:, 1].max() + _MOST_LOG_GROWTH))
        return np.moveaxis(fits, -1, 0).reshape(-1, len(times))

    def _basis(self, times: np.ndarray, origin: float) -> np.ndarray:
        season = harmonics(times, self.period, self.step)
        return np.column_stack([np.ones(len(times)), times - origin, season])

    def _ridges(self, series: Series) -> list[np.ndarray]:
        """The penalties with a season, and with none. Fast harmonics pay most, to stay smooth."""
        orders = np.tile(np.arange(harmonics(np.zeros(1), self.period, self.step).size // 2) + 1, 2)
        none = np.concatenate([[0.0, 1e-9], np.full(len(orders), 1e15)])
        if not len(orders) or self.period is None:
            return [none]
        if np.ptp(series.times) < _PERIODS_FOR_A_SEASON * self.period:
            return [none, none]
        # About a twentieth of a period's rows for the fastest harmonic of a finely spaced series.
        strength = 0.05 * self.period / self.step * (orders / _MOST_HARMONICS) ** 4
        return [np.concatenate([none[:2], strength + 1e-3]), none]


@dataclass(frozen=True)
class Forecast:
    """A blend of a smoother's candidates. `misses` are its forecasts from the rolling origins."""

    smoother: Smoother
    series: Series
    shares: np.ndarray
    misses: list[tuple[Series, np.ndarray]]

    @classmethod
    def of(cls, smoother: Smoother, series: Series) -> "Forecast":
        trials = []
        for origin in series.times[-1] - 1 - np.arange(_ORIGINS) / 2 + smoother.step / 2:
            past = series.take(series.times < origin)
            future = series.take((origin <= series.times) & (series.times < origin + 1))
            if len(past.times) > 2 and np.ptp(past.times) >= 1 and len(future.times):
                trials.append((future, smoother.candidates(past, past.times[-1], future.times)))
        if trials:
            squares = np.array([(fits - f.values) ** 2 @ f.weights for f, fits in trials])
            # An origin's weight must not depend on the size of its errors.
            errors = np.sqrt(squares + np.finfo(float).tiny)
            errors /= np.median(errors, axis=1, keepdims=True)
            errors = _DISCOUNT ** np.arange(len(trials)) @ errors
            shares = (errors.min() / errors) ** _SHARPNESS
        else:
            shares = np.ones(len(smoother.candidates(series, series.times[-1], series.times[:1])))
        shares /= shares.sum()
        return cls(smoother, series, shares, [(future, shares @ fits) for future, fits in trials])

    def ahead(self, times: np.ndarray) -> np.ndarray:
        return self._around(self.series.times[-1], times)

    def at(self, times: np.ndarray) -> np.ndarray:
        """The forecast after the series, and within it local fits that fade into each other."""
        first, last = self.series.times[[0, -1]]
        knots = np.linspace(first, last, min(_MOST_KNOTS, 2 + int(2 * (last - first))))
        values = np.zeros(len(times))
        for knot, hat in zip(knots, hats(times, knots).T, strict=True):
            if (near := hat > 0).any():
                values[near] += hat[near] * self._around(knot, times[near])
        return values

    def _around(self, origin: float, times: np.ndarray) -> np.ndarray:
        return self.shares @ self.smoother.candidates(self.series, origin, times)


def hats(times: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(times, knots): the basis of broken lines through the knots, level outside them."""
    return np.column_stack([np.interp(times, knots, row) for row in np.eye(len(knots))])
