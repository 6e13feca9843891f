"""The certificate for several models with one score per row, from two products with X.

The residuals are the rows' gradients after a Newton step in the intercept and the unpenalised
columns alone. `certificate.py` says why any such step gives a bound.
"""

from typing import NamedTuple

import numpy as np

from clearfit.kernels.glm.sums import loss_at_scores
from clearfit.kernels.linear.products import row_sums
from clearfit.maths.penalties import Penalty
from clearfit.solvers.design import Rows, sums_with
from clearfit.solvers.glm.certificate import duality_gap
from clearfit.solvers.glm.data import Data
from clearfit.solvers.glm.hessian import Factor


class Measured(NamedTuple):
    """Each has a row for each model. `pulls` is −Xᵀu for the residuals u."""

    thetas: np.ndarray
    pulls: np.ndarray
    losses: np.ndarray
    rows_terms: np.ndarray
    resolution: float

    def gap(self, place: int, columns: np.ndarray, penalty: Penalty) -> float:
        """As a share of the objective. Other columns must be at zero, and within their L1 terms."""
        coef, pull = self.thetas[place, columns][None], self.pulls[place, columns][None]
        loss = self.losses[place]
        value = loss + penalty.value(coef).sum()
        gap = duality_gap(penalty, coef, pull, loss, value, self.rows_terms[place])
        return gap / max(value, self.resolution, 1e-300)


class BatchProof:
    """For rows in memory, of which the columns `free` have no penalty."""

    def __init__(self, data: Data, free: np.ndarray) -> None:
        self._data, self._free, self._rows = data, free, data.design.gather()
        X = self._rows.X[:, free] if len(free) else np.zeros((data.design.n_rows, 0))
        X = (X if isinstance(X, np.ndarray) else X.toarray()) - data.scaling.centre[free]
        self._basis = np.column_stack([X, np.ones((len(X), int(data.fit_intercept)))])

    @np.errstate(all="ignore")
    def measure(self, thetas: np.ndarray) -> Measured:
        data, design = self._data, self._data.design
        residuals = np.hstack(design.map_rows(_scores, thetas))
        losses, rows_terms = np.zeros((2, len(thetas)))
        for place, scores in enumerate(residuals):
            losses[place], gradients, h = loss_at_scores(self._rows, data.family, scores)
            moves, is_sound = self._newton_moves(gradients, h)
            residuals[place] = gradients + h * moves
            is_near = is_sound and (np.abs(moves[h > 0]) <= 0.5).all()
            rows_terms[place] = np.einsum("n,n,n", h, moves, moves) if is_near else np.inf
        pulls = -centred_sums(data, residuals)
        # What a sound factor leaves over is rounding, which a slightly different step would remove.
        pulls[:, self._free] = 0.0
        return Measured(thetas, pulls, losses, rows_terms, data.resolution)

    def _newton_moves(self, gradients: np.ndarray, h: np.ndarray) -> tuple[np.ndarray, bool]:
        """How the step moves each row's score, and whether its Hessian could be trusted."""
        basis = self._basis
        if not basis.size:
            return np.zeros(len(h)), True
        factor = Factor((basis.T * h) @ basis, np.ones(basis.shape[1], bool), 1)
        step = factor.solve(np.einsum("n,np", gradients, basis)[None])[0]
        return -np.einsum("np,p", basis, step), factor.is_sound


def centred_sums(data: Data, vectors: np.ndarray) -> np.ndarray:
    """``vectors @ (X − centre)``, for rows in memory."""
    sums = data.design.sum_over_rows(sums_with, vectors)
    sums -= np.outer(vectors.sum(axis=1), data.scaling.centre)
    return sums


def _scores(rows: Rows, thetas: np.ndarray) -> np.ndarray:
    return row_sums(rows.X, thetas[:, :-1]) + thetas[:, -1:]
