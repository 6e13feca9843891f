"""The size of each step of stochastic gradient descent: a named schedule, or one from the data."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clearfit.kernels.linear import stochastic
from clearfit.kernels.linear.single_rows import column_arrays
from clearfit.kernels.linear.stochastic import CENTRE, DECAY, GAIN, LOSSES, THRESHOLD, StepRule
from clearfit.maths.penalties import Penalty
from clearfit.maths.schedules import Constant, InverseScaling
from clearfit.solvers.design import LocalDesign, Matrix
from clearfit.solvers.moments import Moments, column_moments
from clearfit.solvers.online.epochs import times_stored
from clearfit.solvers.scaling import centre_and_spread, centred
from clearfit.solvers.stored_columns import spread_out

_KINDS = {"auto": stochastic.CAPPED, "pa1": stochastic.PASSIVE_1, "pa2": stochastic.PASSIVE_2}
# How far a row's score may move per unit of gradient: one over the most that the loss curves.
_REACH = {
    "log_loss": 4.0,
    "squared_hinge": 0.5,
    "modified_huber": 0.5,
    "squared_epsilon_insensitive": 0.5,
}
# An average step takes at most this share of its reach.
_BOLDEST = 0.5


class SGDOptions(NamedTuple):
    """The estimator's parameters. `average` is the first step to average, or 0 for none."""

    loss: str
    epsilon: float
    penalty: Penalty
    factor: np.ndarray | None
    standardize: bool
    fit_intercept: bool
    learning_rate: str
    eta0: float
    alpha: float
    power_t: float
    average: int
    max_iter: int
    tol: float | None
    patience: int


@dataclass(frozen=True)
class RowsSeen:
    """What the steps depend on, of all rows so far. `stored` counts each column's entries."""

    count: int
    stored: np.ndarray
    moments: Moments

    def spread_out(self, places: np.ndarray, width: int) -> "RowsSeen":
        """The same rows with `width` columns, of which all but `places` are empty."""
        stored, mean, squares, cross = (
            spread_out(values, places, width)
            for values in (self.stored, self.moments.mean, self.moments.squares, self.moments.cross)
        )
        moments = replace(self.moments, mean=mean, squares=squares, cross=cross)
        return RowsSeen(self.count, stored, moments)


class StepPlan:
    """How to step on the rows `X`, which may be those given less a centre.

    `y` is a regression target, or has no columns. `seen` holds the rows of earlier calls, and is
    brought up to date where the steps depend on the data.
    """

    def __init__(
        self,
        options: SGDOptions,
        X: Matrix,
        y: np.ndarray,
        weight: np.ndarray | None,
        seen: RowsSeen | None,
    ) -> None:
        self.options, self.X, self.weight, self.seen = options, X, weight, seen
        self.penalty, self.target_mean, self.reach = options.penalty, 0.0, 0.0
        self.columns = column_arrays(4, X.shape[1])
        self._live = self.columns[:, : X.shape[1]]
        self._live[GAIN] = self._live[THRESHOLD] = 1.0
        by_column = options.learning_rate == "auto" or options.standardize
        by_column |= options.factor is not None
        if by_column:
            self._adapt(y)
        l1, l2 = map(float, options.penalty)
        self.rule = StepRule(
            LOSSES.index(options.loss),
            float(options.epsilon),
            _KINDS.get(options.learning_rate, stochastic.PLAIN),
            self.reach,
            l1,
            0.0 if by_column else l2,
            bool(l1 > 0 or (by_column and l2 > 0)),
            bool(options.fit_intercept),
        )

    def _adapt(self, y: np.ndarray) -> None:
        options, X = self.options, self.X
        moments = column_moments(LocalDesign(X, y, self.weight))
        n_rows, stored = X.shape[0], times_stored(X)
        if self.seen:
            moments = self.seen.moments + moments
            n_rows, stored = n_rows + self.seen.count, stored + self.seen.stored
        self.seen = RowsSeen(n_rows, stored, moments)
        units = moments.scale if options.standardize else 1.0
        factor = units * (1.0 if options.factor is None else options.factor)
        self.penalty = Penalty(options.penalty.l1 * factor, options.penalty.l2 * factor * units)
        # A column that few rows store takes its penalty only at those, and so that much harder.
        decay = self.penalty.l2 * (n_rows / np.maximum(stored, 1.0))
        if options.learning_rate == "auto":
            self._precondition(moments, decay, moments.weight / n_rows)
        self._live[DECAY] = self._live[GAIN] * decay
        self._live[THRESHOLD] = self._live[GAIN] * factor

    def _precondition(self, moments: Moments, decay: np.ndarray, mean_weight: float) -> None:
        """Step as if every column were centred and of unit size, and the mean weight 1."""
        options = self.options
        is_sparse = not isinstance(self.X, np.ndarray)
        centre, spread = centre_and_spread(moments, options.fit_intercept, is_sparse)
        self.X, self._live[CENTRE] = centred(self.X, centre), centre
        size = 1.0
        if len(moments.target_mean):
            self.target_mean = mean = moments.target_mean[0]
            size = moments.target_squares[0] / moments.weight + mean**2 * (
                not options.fit_intercept
            )
        self.reach = reach_of(options, float(size) ** 0.5)
        gain = (spread > 0) / (spread + self.reach * self.penalty.l2 / mean_weight + (spread == 0))
        self._size = max(float(np.einsum("p,p", gain, spread)) + options.fit_intercept, 1.0)
        self._full_rate = self.reach / (self._size * mean_weight)
        # No step may shrink a coefficient past zero.
        self._live[GAIN] = gain / np.maximum(1.0, gain * decay * self._full_rate)

    def penalty_at(self, coef: np.ndarray) -> float:
        """The L2 term takes no temporary array, which for many columns is as slow as an epoch."""
        l1, l2 = self.penalty
        value = (
            np.einsum("p,p,p", l2, coef, coef) if np.ndim(l2) else l2 * np.einsum("p,p", coef, coef)
        )
        return value / 2 + (l1 * np.abs(coef)).sum() if self.rule.l1 else value / 2

    def rates(self, done: float, count: int, length: int, horizon: float | None) -> np.ndarray:
        """The rates of `count` steps after `done`, with `length` rows to an epoch.

        "auto" falls to zero over a known `horizon`, and otherwise as the root of the steps done.
        """
        options, steps = self.options, np.arange(done, done + count)
        if options.learning_rate == "auto":
            # With many rows to each column, small steps get there soon enough, and with less noise.
            share = np.minimum(np.sqrt(self._size / (length if horizon else steps + 1)), _BOLDEST)
            start = share * self._full_rate
            return start * (1 - steps / horizon) if horizon else start
        if options.learning_rate == "invscaling":
            return InverseScaling(options.eta0, options.power_t).rate(steps)
        if options.learning_rate == "optimal":
            # Bottou's rule: 1/(α·t), entered where a step suits a coefficient of size α^(−1/4).
            alpha = options.alpha
            return InverseScaling(1 / alpha, 1.0, alpha**-0.75).rate(steps)
        return Constant(float(options.eta0)).rate(steps)


def reach_of(options: SGDOptions, target_size: float) -> float:
    """One over the most that the loss curves. If its gradient is bounded, the target's size."""
    if options.loss == "huber":
        return max(1.0, target_size / max(options.epsilon, 1e-12 * target_size, 1e-300))
    if options.loss == "epsilon_insensitive":
        return target_size or 1.0
    return _REACH.get(options.loss, 1.0)
