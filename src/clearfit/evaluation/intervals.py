"""Prediction intervals from held-out residuals, by normalised split conformal prediction.

A row's half-width is √((q·σ)² + (z·τ)²). σ is its usual error, from its features and the size of
its prediction. q is a quantile of |residual| / σ among held-out rows with a like prediction
(Mondrian conformal prediction). τ is what those rows cannot show: the error of a forecast, and of
going beyond the training rows. z is the normal quantile.
"""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from clearfit.errors import InputError
from clearfit.evaluation.objectives import LARGEST_LOG
from clearfit.evaluation.spread import Spread
from clearfit.tables import Blocks

_MOST_KEPT = 2000
# A band's 90% interval then holds 90 ± 2%, before it is blended with its neighbours'.
_ROWS_PER_BAND, _MOST_BANDS = 200, 10
# The largest or smallest target is a limit if this many rows, and this share of them, sit on it.
_ROWS_AT_A_LIMIT, _SHARE_AT_A_LIMIT = 5, 0.01


@dataclass
class ErrorSizes:
    """`sizes[i]` is the `ranks[i]`-th smallest absolute residual. The largest is always kept.

    Under weights, it is their quantile at the share `ranks[i]` / `ranks[-1]` of the weight.
    """

    ranks: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(
        cls, residuals: np.ndarray, most: int = _MOST_KEPT, weights: np.ndarray | None = None
    ) -> "ErrorSizes":
        count = len(residuals)
        ranks = np.linspace(count, 1, min(count, most)).round().astype(np.int64)[::-1]
        order, places = np.argsort(np.abs(residuals)), ranks - 1
        if weights is not None and weights.any():
            places = (weights[order].cumsum() / weights.mean())[:-1].searchsorted(ranks - 1e-6)
        return cls(ranks.copy(), np.abs(residuals[order[places]]))

    def supports(self, level: float) -> bool:
        return self._rank(level) <= self.ranks[-1]

    def half_width(self, level: float) -> float:
        """The size that a new row's error stays within, with probability `level` or more."""
        if not 0 < level < 1:
            raise InputError(f"--interval must lie between 0 and 1, such as 0.9; got {level:g}.")
        if not self.supports(level):
            count = int(self.ranks[-1])
            most = math.floor(1000 * count / (count + 1)) / 1000
            raise InputError(
                f"This model was checked on {count:,} held-out rows, too few for an interval of "
                f"{level:g}. Ask for {most:g} or less, or fit on more rows."
            )
        return float(self.sizes[np.searchsorted(self.ranks, self._rank(level))])

    def _rank(self, level: float) -> int:
        # A new error is equally likely to take any of count + 1 places among the known ones.
        return math.ceil(round(level * (int(self.ranks[-1]) + 1), 9))


@dataclass(eq=False)
class Intervals:
    """The sizes of errors over `spread`: of all held-out rows, and of `bands` of them.

    `centres` are the bands' typical predictions. With a `log_shift`, errors and predictions are
    those of log(y + log_shift). `deviation` is the target's standard deviation on that scale, and
    `lowest` and `highest` are its limits.
    """

    sizes: ErrorSizes
    log_shift: float | None = None
    spread: Spread | None = None
    bands: list[ErrorSizes] = field(default_factory=list)
    centres: list[float] = field(default_factory=list)
    deviation: float = 0.0
    lowest: float = -np.inf
    highest: float = np.inf

    @classmethod
    def learn(
        cls,
        blocks: Blocks,
        y: np.ndarray,
        predictions: np.ndarray,
        log_shift: float | None,
        limits: tuple[float, float],
        weights: np.ndarray | None = None,
    ) -> "Intervals":
        """From rows that the model which made these predictions had not seen."""
        y, centre = _forward(y, log_shift), _forward(predictions, log_shift)
        usable = np.flatnonzero(np.isfinite(y) & np.isfinite(centre))
        y, centre = y[usable], centre[usable]
        weights = np.ones(len(y)) if weights is None else weights[usable]
        spread, sigmas = Spread.learn(blocks.take(usable), centre, y - centre)
        errors, count = (y - centre) / sigmas, min(len(y) // _ROWS_PER_BAND, _MOST_BANDS)
        # Equal predictions are cut at random, not by the order of the file.
        order = np.lexsort([np.random.default_rng(0).random(len(y)), centre])
        bands = np.array_split(order, count) if count > 1 else []
        return cls(
            ErrorSizes.of(errors, _MOST_KEPT, weights),
            log_shift,
            spread,
            [ErrorSizes.of(errors[band], _ROWS_PER_BAND, weights[band]) for band in bands],
            [float(np.median(centre[band])) for band in bands],
            float(np.hypot.reduce(y - y.mean()) / len(y) ** 0.5),
            *limits,
        )

    def bounds(
        self,
        level: float,
        blocks: Blocks,
        predictions: np.ndarray,
        distances: np.ndarray,
        forecast_errors: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """(rows, 2). `distances` are how far the rows lie beyond the training rows' range.

        They are in standard deviations of a column. Each may be worth one of the target, though the
        first counts for less: a curve seldom turns just where the rows end.
        """
        centre = _forward(predictions, self.log_shift)
        usual = np.full(len(centre), self.sizes.half_width(level))
        if self.bands and all(band.supports(level) for band in self.bands):
            usual = np.interp(centre, self.centres, [band.half_width(level) for band in self.bands])
        if self.spread:
            usual *= self.spread.of(blocks, centre)
        unknown = np.hypot(forecast_errors, self.deviation * distances * (1 - 1 / (1 + distances)))
        half = np.hypot(usual, NormalDist().inv_cdf(0.5 + level / 2) * unknown)
        bounds = _back(np.column_stack([centre - half, centre + half]), self.log_shift)
        lowest, highest = (
            np.minimum(self.lowest, predictions),
            np.maximum(self.highest, predictions),
        )
        return bounds.clip(lowest[:, None], highest[:, None])


def target_limits(y: np.ndarray) -> tuple[float, float]:
    """What no target goes beyond: zero, the 1 of a share, or a floor or cap that rows sit on."""
    low, high = float(y.min()), float(y.max())
    enough = max(_ROWS_AT_A_LIMIT, _SHARE_AT_A_LIMIT * len(y))
    lowest = 0.0 if low >= 0 else -np.inf
    highest = 0.0 if high <= 0 else 1.0 if low >= 0 and 0.9 < high <= 1 and len(y) > 100 else np.inf
    return (
        low if np.count_nonzero(y == low) >= enough else lowest,
        high if np.count_nonzero(y == high) >= enough else highest,
    )


def _forward(y: np.ndarray, log_shift: float | None) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return y if log_shift is None else np.log(y + log_shift)


def _back(values: np.ndarray, log_shift: float | None) -> np.ndarray:
    if log_shift is None:
        return values
    return np.maximum(np.exp(np.minimum(values, LARGEST_LOG)) - log_shift, 0.0)
