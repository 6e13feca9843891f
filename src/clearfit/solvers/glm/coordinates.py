"""Proximal Newton steps without a Hessian, for rows in memory and one score per row."""

import threading
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from clearfit.kernels.cpu import aligned_zeros, padded
from clearfit.kernels.glm.coordinates import (
    Columns,
    Expansion,
    add_scores,
    measure_columns,
    newton_step,
    sweep_space,
)
from clearfit.kernels.glm.sums import loss_at_scores
from clearfit.kernels.linear.gather import dense_columns
from clearfit.kernels.threads import map_parts
from clearfit.maths.penalties import Penalty
from clearfit.solvers.design import Design, Rows
from clearfit.solvers.glm.data import Data
from clearfit.solvers.glm.descent import Fit, Stepper
from clearfit.solvers.glm.problem import Problem
from clearfit.solvers.scaling import centred

# A zero whose gradient is below this share of its L1 term is left for a later step to look at.
_WORTH_A_LOOK = 0.85
_MOST_SWEEPS = 200
# Columns are copied this many entries at a time, which stay in the cache while they are converted.
_CHUNK_ENTRIES = 1 << 18
_NO_ROWS = np.zeros(0, np.uint32)


class StandardColumns:
    """Float32 copies of the columns, centred and of unit size, each made when first asked for.

    Rows without weight are left out: `labels` has the others. A coefficient of a copy, times its
    `units`, is that of the column itself.
    """

    @np.errstate(over="ignore")
    def __init__(self, data: Data) -> None:
        rows, (self._centre, spread) = data.design.gather(), data.scaling
        self._X, self.units = rows.X, (spread > 0) / np.sqrt(spread + (spread == 0))
        self._counts = np.ones(len(rows.y), bool) if rows.weight is None else rows.weight > 0
        counted = slice(None) if self._counts.all() else np.flatnonzero(self._counts)
        labels = replace(rows, X=np.zeros((len(rows.y), 0)), y=rows.y.astype(float))
        self.labels = labels.take(counted)
        if isinstance(rows.X, np.ndarray):
            # Only the part that gets filled takes memory.
            step = padded(len(self.labels.y), np.float32)
            self._copies = aligned_zeros(len(spread) * step, np.float32).reshape(-1, step)
            self._slots, self._filled = np.full(len(spread), -1), 0
        else:
            X = sparse.csc_array(centred(rows.take(counted).X, self._centre))
            values = (X.data * self.units.repeat(np.diff(X.indptr))).astype(np.float32)
            edges = X.indptr.astype(np.intp)
            self._sparse = Columns(values, X.indices.astype(np.uint32), edges[:-1], edges[1:])

    def __getitem__(self, columns: np.ndarray) -> Columns:
        if not isinstance(self._X, np.ndarray):
            values, rows, starts, stops = self._sparse
            return Columns(values, rows, starts[columns], stops[columns])
        if len(missing := columns[self._slots[columns] < 0]):
            self._copy(missing)
        starts = self._slots[columns] * self._copies.shape[1]
        return Columns(self._copies.ravel(), _NO_ROWS, starts, starts + len(self.labels.y))

    def _copy(self, columns: np.ndarray) -> None:
        out = self._copies[self._filled : self._filled + len(columns)]
        self._slots[columns] = self._filled + np.arange(len(columns))
        self._filled += len(columns)
        centre, units = self._centre[columns], self.units[columns, None]
        places = np.append(0, self._counts.cumsum())

        @np.errstate(all="ignore")
        def copy(chunk: Rows) -> None:
            block = dense_columns(chunk.X, columns, centre, np.ones(len(chunk.y))).T
            block = block if chunk.y.all() else block.compress(chunk.y, axis=1)
            own = out[:, places[chunk.start] : places[chunk.start + len(chunk.y)]]
            np.multiply(block, units, out=own, casting="same_kind")

        size = max(_CHUNK_ENTRIES // len(columns), 256)
        map_parts(copy, list(Rows(self._X, self._counts).chunks(size)))


class _Latest(threading.local):
    """The copies of the latest design in this thread, which a whole path of fits shares."""

    def __init__(self) -> None:
        self._copies: WeakKeyDictionary[Design, StandardColumns] = WeakKeyDictionary()

    def of(self, data: Data) -> StandardColumns:
        if data.design not in self._copies:
            self._copies.clear()
            self._copies[data.design] = StandardColumns(data)
        return self._copies[data.design]


_LATEST = _Latest()


class CoordinateDescent(Stepper):
    """Minimises the quadratic model one coefficient at a time, with Anderson extrapolation."""

    margin, has_linear_gap = 0.1, True

    def __init__(self, problem: Problem) -> None:
        self.problem, self._copies = problem, _LATEST.of(problem.data)

    @np.errstate(all="ignore")
    def step(self, fit: Fit) -> np.ndarray:
        """Values beyond the range of float32 give a step of NaN, and so give way."""
        problem, point, data, copies = self.problem, fit.point, self.problem.data, self._copies
        theta, (l1, l2) = data.scaling.shifted(point.theta.copy(), 1), problem.penalty
        gradient = problem.centred(point.gradient)
        is_eager = (theta[0] != 0) | (np.abs(gradient[0]) >= _WORTH_A_LOOK * l1)
        eager = np.flatnonzero((is_eager & problem.live)[:-1])
        columns, units = copies[eager], copies.units[eager]
        start, penalty = theta[0, eager] / units, Penalty(l1[eager] * units, l2[eager] * units**2)
        scores, sums = np.full(len(copies.labels.y), theta[0, -1]), np.empty((3, len(eager)))
        add_scores(columns, start, scores)
        _, (gradients,), (h,) = loss_at_scores(copies.labels, data.family, scores[None])
        measure_columns(columns, gradients, h, sums)
        # The gradient of the true rows replaces that of their copies.
        sums[0] = gradient[0, eager] * units - penalty.l2 * start
        expansion = Expansion(columns, h, h.sum(), sums, gradient[0, -1])
        # A subgradient of s promises a gain of about s²/2 over its column's curvature.
        sizes = np.sqrt(sums[2] + penalty.l2 + 1e-300)
        worst = (np.abs(problem.steepest(theta, gradient)[0, eager]) * units / sizes).max(initial=0)
        enough = fit.aim * np.sqrt(problem.size(point) / max(len(eager), 1))
        allowed = sizes * max(min(enough, 0.3 * worst), 0.01 * worst)
        coef, space = np.empty(len(eager)), sweep_space(len(h), len(eager))
        move, _ = newton_step(
            expansion, start, tuple(penalty), allowed, data.fit_intercept, _MOST_SWEEPS, space, coef
        )
        step = np.zeros(theta.shape)
        step[0, eager], step[0, -1] = np.where(coef, (coef - start) * units, -theta[0, eager]), move
        return data.scaling.shifted(step, -1)
