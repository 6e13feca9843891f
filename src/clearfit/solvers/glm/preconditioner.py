"""Cheap stand-ins for the inverse of the centred Hessian, where that is too large to measure.

They take every row to have the mean curvature c, so that H ≈ c·XᵀX + L2 for each output alike.
They change how fast a method gets to the optimum, and play no part in the proof.
"""

from collections.abc import Callable

import numpy as np

from clearfit.solvers.design import Rows
from clearfit.solvers.glm.problem import Point, Problem
from clearfit.solvers.neighbours import Neighbourhoods

Operator = Callable[[np.ndarray], np.ndarray]

# Columns that add up to 1 in this many rows are taken to do so in all.
_ROWS_CHECKED = 256


class Diagonal:
    """The Hessian's diagonal (Jacobi)."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def at(self, point: Point) -> Operator:
        return (1 / self.problem.diagonal(point)).__mul__


def preconditioner_for(problem: Problem) -> Diagonal:
    if problem.shape.is_sparse:
        groups = _level_groups(problem)
        return Levels(problem, groups) if groups else Diagonal(problem)
    found = problem.neighbourhoods
    return Neighbours(problem, found) if found else Diagonal(problem)


class Neighbours(Diagonal):
    """Undoes correlation between columns. Centring has made the intercept independent of them."""

    def __init__(self, problem: Problem, found: Neighbourhoods) -> None:
        self.problem, self._found, self._curvature = problem, found, np.inf

    def at(self, point: Point) -> Operator:
        # The balance between the loss and the L2 term shifts as the rows grow certain.
        if not 0.5 < point.curvature / self._curvature < 2:
            self._curvature, problem = point.curvature or np.inf, self.problem
            self._inverse = self._found.inverse(problem.diagonal(point), problem.penalty.l2)
        return self._inverse


class Levels(Diagonal):
    """The diagonal D, deflated for one-hot columns (Mandel's balancing, 1993).

    Adding 1 to all levels of a category and −1 to the intercept changes no score. Only the L2 term
    curves along these directions V, far less than D says, so they are solved for exactly:
    H⁻¹ ≈ P·D⁻¹·Pᵀ + V·E⁻¹·Vᵀ, with E = Vᵀ·L2·V and P = I − V·E⁻¹·Vᵀ·L2.
    """

    def __init__(self, problem: Problem, groups: list[tuple[int, int]]) -> None:
        self.problem = problem
        self._edges = np.array([0, *np.ravel(groups), len(problem.live)])
        self._curvatures = self._sums(problem.penalty.l2[None])
        self._lifts = self._sums(np.append(problem.data.scaling.centre, 0.0)[None]) - 1

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._edges[1:-1], axis=1)[:, ::2]

    def _spread(self, amounts: np.ndarray) -> np.ndarray:
        """V·amounts, in centred coordinates."""
        by_run = np.zeros((len(amounts), len(self._edges) - 1))
        by_run[:, 1::2] = amounts
        move = np.repeat(by_run, np.diff(self._edges), axis=1) * self.problem.live
        move[:, -1] = (amounts * self._lifts).sum(axis=1)
        return move

    def at(self, point: Point) -> Operator:
        divide, l2 = super().at(point), self.problem.penalty.l2

        def precondition(residual: np.ndarray) -> np.ndarray:
            exact = (self._sums(residual) + residual[:, -1:] * self._lifts) / self._curvatures
            step = divide(residual - l2 * self._spread(exact))
            return step + self._spread(exact - self._sums(l2 * step) / self._curvatures)

        return precondition


def _level_groups(problem: Problem) -> list[tuple[int, int]]:
    """The start and stop of each run of penalised columns that add up to 1 in every row.

    The mean squares of such a run add up to 1 too, which finds it without a pass.
    """
    if not (problem.data.fit_intercept and problem.has_l2):
        return []
    centre, spread = problem.data.scaling
    # The cap keeps a large column from swamping the digits of the sums after it.
    totals = np.append(0.0, np.minimum(spread + centre**2, np.pi).cumsum())
    stops = totals[:-1].searchsorted(totals + (1 - 1e-9))
    groups: list[tuple[int, int]] = []
    for start in np.flatnonzero(np.abs(totals[stops] - totals - 1) < 1e-9).tolist():
        if not groups or start >= groups[-1][1]:
            groups.append((start, int(stops[start])))
    if not groups:
        return []
    wrong = problem.design.sum_over_rows(_count_not_one, np.ravel(groups))
    pairs = zip(groups, wrong, strict=True)
    return [run for run, count in pairs if not count and problem.penalty.l2[slice(*run)].any()]


def _count_not_one(rows: Rows, edges: np.ndarray) -> np.ndarray:
    """For each run between two `edges`, in how many of the first rows its sum is not 1."""
    X = rows.take(slice(_ROWS_CHECKED)).X.tocoo()
    sums = np.zeros((X.shape[0], len(edges) + 1))
    np.add.at(sums, (X.row, edges.searchsorted(X.col, "right")), X.data)
    return (sums[:, 1::2] != 1).sum(axis=0)
