"""Proximal Newton steps without a Hessian, for dense columns in memory and one score per row."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from clearfit.kernels.glm.coordinates import sweep_columns
from clearfit.solvers.design import Design
from clearfit.solvers.glm.data import row_derivatives
from clearfit.solvers.glm.descent import Fit, Stepper
from clearfit.solvers.glm.problem import Problem

# Sweeps between two extrapolations, as Bertrand and Massias (2021) advise.
_SWEEPS, _MOST_ROUNDS = 5, 40
# After a step this short, the rows' curvatures are within about a percent of what they were.
_SHORT_STEP = 1e-3
# The latest design's centred columns, which a whole path of fits shares.
_COLUMNS: WeakKeyDictionary[Design, np.ndarray] = WeakKeyDictionary()


class CoordinateDescent(Stepper):
    """Minimises the quadratic model one coefficient at a time, with Anderson extrapolation."""

    margin, has_linear_gap = 0.1, True

    @np.errstate(over="ignore")
    def __init__(self, problem: Problem) -> None:
        self.problem, rows = problem, problem.design.gather()
        if (columns := _COLUMNS.get(problem.design)) is None:
            _COLUMNS.clear()
            columns = np.empty(rows.X.shape[::-1], np.float32)
            # A band of rows at a time stays in the cache while it is turned.
            band = len(rows.y) if rows.X.flags.f_contiguous else 64
            for first in range(0, len(rows.y), band):
                part, centre = slice(first, first + band), problem.data.scaling.centre[:, None]
                np.subtract(rows.X[part].T, centre, out=columns[:, part], casting="same_kind")
            _COLUMNS[problem.design] = columns
        self._columns = columns
        self._rows = replace(rows, X=self._columns.T)

    @np.errstate(all="ignore")
    def step(self, fit: Fit) -> np.ndarray:
        """Columns beyond the range of float32 give a step of NaN, and so give way."""
        problem, point, scaling = self.problem, fit.point, self.problem.data.scaling
        start, (l1, l2) = point.theta[0, :-1], (strength[:-1] for strength in problem.penalty)
        if not fit.progress or fit.progress[-1] > _SHORT_STEP:
            centred = scaling.shifted(point.theta.copy(), 1)
            h = row_derivatives(self._rows, problem.data.family, centred)[1]
            h = h if self._rows.weight is None else h * self._rows.weight
            # The model is divided by the mean curvature, which brings it within float32's range.
            self._unit = h.mean()
            self._h = np.maximum(h / self._unit, 1e-30).astype(np.float32)
            self._sums = np.zeros(len(l1)), -1.0 * problem.live[:-1]
        h, (centres, squares) = self._h, self._sums
        g = problem.centred(point.gradient)[0]
        g[:-1] -= l2 * start
        g, l1, l2, size = (part / self._unit for part in (g, l1, l2, 2 * problem.size(point)))
        centring = problem.data.fit_intercept / len(h)
        coefs, bent = past = (
            np.empty((_SWEEPS + 1, len(l1))),
            np.zeros((_SWEEPS + 1, len(h)), h.dtype),
        )
        coefs[0] = start

        def value(coef: np.ndarray, pulls: np.ndarray) -> float:
            linear = (g[:-1] - centres * g[-1]) @ (coef - start)
            return linear + (pulls / h) @ pulls / 2 + (l1 * np.sign(coef) + l2 * coef / 2) @ coef

        enough = least = size * max(0.1 * fit.aim**2, 1e-30)
        for _ in range(_MOST_ROUNDS):
            model = g, l1, l2, centres, squares
            if last := sweep_columns(self._columns, h, centring, model, past, enough):
                break
            # The model is off by about the square of the step, so it is solved no better than that.
            enough = max(least, 0.1 * float((bent[-1] / h) @ bent[-1]) ** 2 / size)
            moves = np.diff(coefs[1:], axis=0)
            inner = (moves * np.abs(squares)) @ moves.T
            inner += np.diag(1e-8 * inner.diagonal() + 1e-290)
            mix = np.linalg.solve(inner, np.ones(len(inner)))
            leap = mix / mix.sum() @ coefs[2:], mix / mix.sum() @ bent[2:]
            plain = coefs[-1], bent[-1].astype(np.float64)
            coefs[0], bent[0] = leap if value(*leap) < value(*plain) else plain
        step = np.empty(point.theta.shape)
        step[0, :-1] = coefs[last or -1] - start
        step[0, -1] = -centring * g[-1] - centres @ step[0, :-1]
        return scaling.shifted(step, -1)
