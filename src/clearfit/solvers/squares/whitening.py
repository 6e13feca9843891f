"""Factors of a penalised Gram matrix that are as accurate as a QR factorisation of the rows.

A Gram matrix only resolves directions down to about 1e-8 of its columns' lengths. So a pivoted
Cholesky factorisation takes the columns that it is sure of. What is left of the others is measured
on the rows themselves, at its own small scale, and factorised in turn, until all that remains is
as small as the rounding of X: those columns are aliased.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from clearfit.solvers.squares.problem import SumOfSquares

# A first pivot this far below 1 still has about five right digits. Later pivots carry that error.
_FIRST_PIVOT, _LATER_PIVOT = 1e-9, 1e-4
_MOST_ROUNDS = 10
_EPS = np.finfo(np.float64).eps


def cholesky(
    matrix: np.ndarray, penalty: np.ndarray | float, limit: float
) -> Callable[[np.ndarray], np.ndarray] | None:
    """A function giving ``rows @ inv(matrix + diag(penalty))``; None if that is ill-conditioned.

    The condition is taken at unit diagonal. A zero row is left out. `matrix` is overwritten.
    """
    matrix.flat[:: len(matrix) + 1] += penalty
    diagonal = matrix.diagonal().copy()
    empty = diagonal <= 0
    if empty.any():
        diagonal[empty] = matrix[empty, empty] = 1.0
    factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        return None
    # Two steps of inverse iteration from a fixed, irregular start show a small eigenvalue.
    scale = np.sqrt(diagonal)
    probe = np.sin(np.arange(1.0, len(scale) + 1) ** 2)
    once = lapack.dpotrs(factor, probe * scale, lower=True)[0] * scale
    twice = lapack.dpotrs(factor, once * scale, lower=True)[0] * scale
    if not twice @ twice <= limit**2 * (once @ once):
        return None
    return lambda rows: lapack.dpotrs(factor, rows.T, lower=True)[0].T


class Whitening(NamedTuple):
    """For H = gram + diag(penalty): basis·H·basisᵀ = I, and null·H = 0 up to X's rounding.

    `inflation` is the diagonal of H's inverse at unit diagonal: the variance inflation factors.
    `scale` is the root of H's diagonal, and `offsets` the columns' uncentred lengths over that.
    """

    basis: np.ndarray
    null: np.ndarray
    inflation: np.ndarray
    scale: np.ndarray
    offsets: np.ndarray


def whiten(problem: SumOfSquares, penalty: np.ndarray, as_stored: bool = False) -> Whitening:
    """Without a penalty, a float32 X counts as rounded, unless it is taken `as_stored`."""
    scale = np.sqrt(problem.squares + penalty)
    live = np.flatnonzero(problem.live)
    pending = np.zeros((len(live), len(scale)))
    pending[np.arange(len(live)), live] = 1.0
    inner = problem.gram_matrix()[np.ix_(live, live)] + np.diag(penalty[live])
    basis, null = pending[:0], pending[:0]
    lengths, noise = scale[live], np.zeros(len(live))
    for done in range(_MOST_ROUNDS):
        if len(pending) == 0:
            break
        if done:
            products, inner, epsilon = problem.spread(pending)
            inner += (pending * penalty) @ pending.T
            overlap = (products + pending * penalty) @ basis.T
            lengths = np.sqrt(np.maximum(inner.diagonal(), 0.0))
            pending, inner = pending - overlap @ basis, inner - overlap @ overlap.T
            # A penalty settles by itself what the rounding of a float32 X leaves open.
            epsilon = _EPS if as_stored or penalty.any() else epsilon
            noise = np.abs(pending) @ problem.resolution(epsilon)
        least = _LATER_PIVOT if done else _FIRST_PIVOT
        units = np.maximum(lengths, noise / np.sqrt(least))
        sure, pending, left = _factorise(
            pending / units[:, None], inner / np.outer(units, units), least
        )
        aliased = (units > lengths)[left]
        basis = np.vstack([basis, sure])
        null, pending = np.vstack([null, pending[aliased]]), pending[~aliased]
    inflation = np.einsum("rp,rp->p", basis, basis) * scale**2
    offsets = np.maximum(problem.magnitudes / np.where(problem.live, scale, np.inf), 1.0)
    null = _without_strays(np.vstack([null, pending]), scale, offsets, inflation)
    return Whitening(basis, null, inflation, scale, offsets)


class SquareRoot:
    """R and z such that SSE(w) = ‖z − R·w‖² + a constant: what a QR factorisation would give."""

    def __init__(self, problem: SumOfSquares) -> None:
        basis, null, _, scale, _ = whiten(problem, np.zeros(problem.n_columns), as_stored=True)
        live, rank = problem.live, len(basis)
        # R·basisᵀ = I and R·nullᵀ = 0.
        square = (np.vstack([basis, null]) * scale)[:, live]
        lengths = np.linalg.norm(square, axis=1)[:, None]
        self.matrix = np.zeros_like(basis)
        self.matrix[:, live] = np.linalg.solve(
            square / lengths, np.eye(len(square), rank) / lengths
        ).T
        self.matrix *= scale
        self._targets = problem.cross @ basis.T
        self._unexplained = np.maximum(problem.target_squares - (self._targets**2).sum(axis=1), 0)

    def correlations(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """XᵀWr and each target's SSE."""
        residual = self._targets - coef @ self.matrix.T
        return residual @ self.matrix, self._unexplained + (residual**2).sum(axis=1)

    def times_gram(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors @ self.matrix.T) @ self.matrix


def _without_strays(
    null: np.ndarray, scale: np.ndarray, offsets: np.ndarray, inflation: np.ndarray
) -> np.ndarray:
    """A stray 1e-16 on a column in tiny units would dominate a null vector in the user's units.

    An entry's error is that of the vector's largest term, times the root of its own inflation.
    """
    sizes = np.abs(null) * scale
    errors = np.outer(1e-13 * (sizes * offsets).max(axis=1), np.sqrt(np.maximum(inflation, 1.0)))
    return np.where(sizes < np.minimum(errors, 1e-6 * sizes.max(axis=1)[:, None]), 0.0, null)


def _factorise(
    vectors: np.ndarray, inner: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthonormal mixes of the clearly independent vectors; the rest, less those; their places."""
    if inner.diagonal().max() <= least:
        return vectors[:0], vectors, np.arange(len(vectors))
    factor, order, rank, _ = lapack.dpstrf(inner, tol=least, lower=True)
    taken, left = order[:rank] - 1, order[rank:] - 1
    sure = linalg.solve_triangular(
        factor[:rank, :rank], vectors[taken], lower=True, check_finite=False
    )
    return sure, vectors[left] - factor[rank:, :rank] @ sure, left


def shortest(vectors: np.ndarray, whitening: Whitening, metric: np.ndarray) -> np.ndarray:
    """Each vector, moved along the null vectors to where Σ metric·w² is least."""
    involved = np.flatnonzero(whitening.null.any(axis=0))
    if len(involved) == 0:
        return vectors
    root = np.sqrt(metric[involved])
    scale = whitening.scale[involved] / root
    null, part = whitening.null[:, involved] * root, vectors[:, involved] * root
    blur = whitening.offsets[involved], whitening.inflation[involved]
    if scale.max() > 300 * scale.min():
        # First hand the work of columns in small units, whose coefficients are huge, to the others.
        for row in range(len(null)):
            pivot = np.abs(null[row]).argmax()
            unit = null[row] / null[row, pivot]
            part -= np.outer(part[:, pivot], unit)
            touched = np.flatnonzero(null[:, pivot])
            null[touched] -= np.outer(null[touched, pivot], unit)
            null[row] = unit
            null[touched] = _without_strays(null[touched], scale, *blur)
    null /= np.linalg.norm(null, axis=1, keepdims=True)
    moved = vectors.copy()
    moved[:, involved] = (part - np.linalg.solve(null @ null.T, null @ part.T).T @ null) / root
    return moved
