"""Cheap stand-ins for the inverse of the centred Hessian, where that is too large to measure.

They take every row to have the mean curvature c, so that H ≈ c·XᵀX + L2 for each output alike.
They change how fast a method gets to the optimum, and play no part in the proof.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from clearfit.solvers.design import Rows
from clearfit.solvers.glm.problem import Point, Problem

Operator = Callable[[np.ndarray], np.ndarray]

# As many as a pixel has. More gain little, and add the sample's noise.
_NEIGHBOURS = 8
# A correlation is then known to about 1/√rows: 0.06 and 0.03.
_FEWEST_ROWS, _MOST_ROWS = 256, 1024
# The search for neighbours may cost this many passes on the fewest rows, and less on more.
_PASSES_ALLOWED = 18
# The correlations of this many columns with all earlier ones stay in the cache.
_BAND = 128
# No column is taken to be explained by its neighbours beyond this share of its variance.
_LEAST_UNEXPLAINED = 1e-4
# Columns that add up to 1 in this many rows are taken to do so in all.
_ROWS_CHECKED = 256


class Diagonal:
    """The Hessian's diagonal (Jacobi)."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def at(self, point: Point) -> Operator:
        return (1 / self.problem.diagonal(point)).__mul__


def preconditioner_for(problem: Problem) -> Diagonal:
    shape = problem.shape
    if shape.is_sparse:
        groups = _level_groups(problem)
        return Levels(problem, groups) if groups else Diagonal(problem)
    for rows in (_MOST_ROWS, _MOST_ROWS // 2, _FEWEST_ROWS):
        passes = shape.correlation_cost(rows) / shape.pass_cost()
        if rows <= shape.rows and passes < _PASSES_ALLOWED * _FEWEST_ROWS / rows:
            return Neighbours(problem, problem.design.sample(problem.design.n_rows // rows))
    return Diagonal(problem)


class Neighbours(Diagonal):
    """Vecchia's sparse approximate inverse, H⁻¹ ≈ UᵀU, which undoes correlation between columns.

    Row j of U is the residual of column j on the few earlier columns that are most correlated with
    it in a `sample`, scaled to length 1.
    """

    def __init__(self, problem: Problem, sample: Rows) -> None:
        self.problem, self._curvature = problem, np.inf
        Z = sample.X - problem.data.scaling.centre
        if sample.weight is not None:
            Z *= np.sqrt(sample.weight)[:, None]
        Z *= problem.live[:-1] / np.maximum(np.sqrt(np.einsum("ip,ip->p", Z, Z)), 1e-150)
        # The intercept is a last column, which centring has made independent of the others.
        columns = np.zeros((len(problem.live), len(Z)), np.float32)
        columns[:-1] = Z.T
        bands = [_neighbourhoods(columns, first) for first in range(0, len(columns), _BAND)]
        self._places, self._correlations = map(np.concatenate, zip(*bands, strict=True))

    def at(self, point: Point) -> Operator:
        # The balance between the loss and the L2 term shifts as the rows grow certain.
        if not 0.5 < point.curvature / self._curvature < 2:
            self._curvature = point.curvature or np.inf
            self._factor = self._factorise(self.problem.diagonal(point))
            self._transposed = self._factor.T
        factor, transposed = self._factor, self._transposed
        return lambda residual: np.ascontiguousarray((transposed @ (factor @ residual.T)).T)

    def _factorise(self, diagonal: np.ndarray) -> sparse.csr_array:
        places, (size, count) = self._places, self._places.shape
        loss_share = np.maximum(1 - self.problem.penalty.l2 / diagonal, 0.0)
        roots = np.sqrt(loss_share * (1 - _LEAST_UNEXPLAINED))[places]
        blocks = self._correlations * roots[:, :, None] * roots[:, None, :]
        blocks[:, range(count), range(count)] = 1.0
        rows = np.linalg.solve(blocks, np.eye(count)[-1])
        rows /= np.sqrt(rows[:, -1:]) * np.sqrt(diagonal)[places]
        starts = np.arange(size + 1) * count
        return sparse.csr_array((rows.ravel(), places.ravel(), starts), (size, size))


def _neighbourhoods(columns: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    """For a band of unit `columns`: each one's neighbours and then itself, and their correlations.

    A neighbour that chance could explain is given none.
    """
    band = columns[first : first + _BAND]
    own = first + np.arange(len(band))
    sizes = np.abs(band @ columns[: own[-1] + 1].T)
    sizes[:, first:] *= np.tri(len(band), k=-1, dtype=bool)
    count = min(_NEIGHBOURS, sizes.shape[1])
    nearest = np.argpartition(sizes, -count)[:, -count:]
    # The largest of p chance correlations is about √(2·log p / rows).
    chance = np.sqrt(3 * np.log(len(columns)) / columns.shape[1])
    places = np.column_stack([nearest, own])
    members = columns[places]
    members[:, :-1][np.take_along_axis(sizes, nearest, axis=1) <= chance] = 0.0
    return places, members @ members.mT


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
