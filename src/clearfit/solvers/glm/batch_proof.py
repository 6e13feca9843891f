"""The certificate for several models with one score per row, from two products with X.

The residuals are the rows' gradients after a Newton step in the intercept and the unpenalised
columns alone. `certificate.py` says why any such step gives a bound.
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.kernels.glm.sums import loss_at_scores
from clearfit.kernels.linear.products import row_sums
from clearfit.kernels.threads import map_parts
from clearfit.maths.penalties import Penalty
from clearfit.solvers.design import Rows, sums_with
from clearfit.solvers.glm.certificate import duality_gap
from clearfit.solvers.glm.data import Data
from clearfit.solvers.glm.hessian import SOUND_PIVOT

# One product checks this many fits in little more time than memory takes to deliver X for one.
BATCH = 8
_CACHED_SCORES = 1 << 15


class Measured(NamedTuple):
    """Each has a row for each model. `pulls` is −Xᵀu for the residuals u."""

    thetas: np.ndarray
    pulls: np.ndarray
    losses: np.ndarray
    rows_terms: np.ndarray
    resolution: float

    @np.errstate(all="ignore")
    def gaps(self, columns: np.ndarray, penalty: Penalty) -> np.ndarray:
        """As shares of the objectives, for a penalty with a row for each model.

        Other columns must be at zero, and within their L1 terms.
        """
        coef, pull = (values.take(columns, 1)[:, None] for values in (self.thetas, self.pulls))
        penalty = Penalty(penalty.l1[:, None], penalty.l2[:, None])
        values = self.losses + penalty.value(coef).sum(axis=(1, 2))
        gaps = duality_gap(penalty, coef, pull, self.losses, values, self.rows_terms)
        return gaps / np.maximum(values, max(self.resolution, 1e-300))


class BatchProof:
    """For rows in memory, of which the columns `free` have no penalty."""

    def __init__(self, data: Data, free: np.ndarray) -> None:
        self._data, self._free, self._rows = data, free, data.design.gather()
        X = self._rows.X[:, free] if len(free) else np.zeros((data.design.n_rows, 0))
        X = (X if isinstance(X, np.ndarray) else X.toarray()) - data.scaling.centre[free]
        self._basis = np.column_stack([X, np.ones((len(X), int(data.fit_intercept)))])

    def measure(self, thetas: np.ndarray) -> Measured:
        size = max(BATCH, _CACHED_SCORES // len(self._basis))
        parts = map_parts(self._measure, np.array_split(thetas, -(-len(thetas) // size)))
        pulls, losses, rows_terms = map(np.concatenate, zip(*parts, strict=True))
        return Measured(thetas, pulls, losses, rows_terms, self._data.resolution)

    @np.errstate(all="ignore")
    def _measure(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        data, design = self._data, self._data.design
        scores = np.hstack(design.map_rows(_scores, thetas))
        losses, gradients, h = loss_at_scores(self._rows, data.family, scores)
        moves, is_sound = self._newton_moves(gradients, h)
        is_near = is_sound & ((np.abs(moves) <= 0.5) | (h <= 0)).all(axis=1)
        bent = h * moves
        rows_terms = np.where(is_near, np.einsum("kn,kn->k", bent, moves), np.inf)
        pulls = -centred_sums(data, np.add(gradients, bent, out=bent))
        # What a sound Hessian leaves over is rounding, which a slightly other step would remove.
        pulls[:, self._free] = 0.0
        return pulls, losses, rows_terms

    def _newton_moves(self, gradients: np.ndarray, h: np.ndarray) -> tuple[np.ndarray, Any]:
        """How each model's step moves the rows' scores, and whether its Hessian can be trusted."""
        basis = self._basis
        hessians = np.array([(basis.T * own) @ basis for own in h])
        units = np.einsum("kpp->kp", hessians) ** -0.5
        hessians *= units[:, None] * units[..., None]
        # No pivot is below the least eigenvalue, so this is at least as strict as a `Factor`.
        sizes, axes = np.linalg.eigh(np.where(np.isfinite(hessians), hessians, 0.0))
        axes *= units[..., None]
        along = np.einsum("kp,kpq->kq", gradients @ basis, axes) / np.maximum(sizes, SOUND_PIVOT)
        return np.einsum("kq,kpq->kp", -along, axes) @ basis.T, (sizes > SOUND_PIVOT).all(axis=1)


def centred_sums(data: Data, vectors: np.ndarray) -> np.ndarray:
    """``vectors @ (X − centre)``, for rows in memory."""
    sums = data.design.sum_over_rows(sums_with, vectors)
    sums -= np.outer(vectors.sum(axis=1), data.scaling.centre)
    return sums


def _scores(rows: Rows, thetas: np.ndarray) -> np.ndarray:
    return row_sums(rows.X, thetas[:, :-1]) + thetas[:, -1:]
