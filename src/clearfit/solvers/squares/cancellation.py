"""Finishes an elastic-net fit whose terms cancel, as those of a start and an end time do.

Descent and its duality gap work on products of columns, which round away a small difference
between two large ones. Here Newton steps use a square root of the Gram matrix, which keeps it.
The gap is taken at the point that the last step aims for: rounding that point to float64 changes
the objective by nothing, but the correlations by more than the whole L1 term.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from clearfit.kernels.linear.descent import ROUNDING, Sums, duality_gap
from clearfit.solvers.squares.active_set import Solver, newton_steps
from clearfit.solvers.squares.descent import MOST_NEWTON_COLUMNS, column_lengths
from clearfit.solvers.squares.problem import SumOfSquares, relative
from clearfit.solvers.squares.whitening import SquareRoot

# Terms w·x that are this many times as long as the target must cancel. Short of that, descent's
# allowance for rounding hides only directions under 1e-11 of a column's length.
_CANCELLING = 100.0
# An allowance under this share of every L1 term hides no more than that share of the objective.
_HARMLESS = 1e-6
_MOST_ROUNDS, _SETTLED = 50, 1e-10


def has_long_terms(problem: SumOfSquares, coefs: np.ndarray) -> np.ndarray:
    """For coefficients, or for each of several: whether the terms must cancel."""
    terms = np.einsum("...kp,...kp,p", coefs, coefs, problem.squares)
    return terms > _CANCELLING**2 * problem.target_squares.sum()


def cancels(problem: SumOfSquares, coef: np.ndarray, l1: np.ndarray) -> bool:
    """Whether descent's duality gap at `coef` may be an artefact of rounding."""
    if not (problem.has_rows and has_long_terms(problem, coef)):
        return False
    terms = np.einsum("kp,kp,p->p", coef, coef, problem.squares)
    allowance = ROUNDING * np.sqrt(terms).sum() * np.sqrt(problem.squares)
    return bool((allowance > _HARMLESS * l1).any())


class _FactoredHessian(NamedTuple):
    """rootᵀ·root + diag(l2). `noise` is the length of each column's rounding errors."""

    root: np.ndarray
    l2: np.ndarray
    noise: np.ndarray
    residual_length: float

    def of_columns(self, columns: np.ndarray) -> "_FactoredHessian":
        return self._replace(
            root=self.root[:, columns], l2=self.l2[columns], noise=self.noise[columns]
        )

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors @ self.root.T) @ self.root + self.l2 * vectors

    def solver(self, diagonal: np.ndarray | None = None) -> Solver:
        """By pivoted QR, in units of each column's noise, so that a pivot under 1 is aliased."""
        lift = np.diag(np.sqrt(self.l2 if diagonal is None else self.l2 + diagonal))
        upper, order = linalg.qr(np.vstack([self.root, lift]) / self.noise, mode="r", pivoting=True)
        upper, rank = upper[: len(order)], np.count_nonzero(np.abs(upper.diagonal()) > 1)
        upper[rank:, rank:] = np.eye(len(order) - int(rank))
        # Along an aliased direction, a pull beyond what a residual can give is the L1 term's.
        least = self.residual_length / 2 if diagonal is None else np.inf

        def solve(rows: np.ndarray) -> np.ndarray:
            half = linalg.solve_triangular(upper, (rows / self.noise)[:, order].T, trans="T")
            half[rank:] *= np.abs(half[rank:]) > least
            return linalg.solve_triangular(upper, half)[order.argsort()].T / self.noise

        return solve


class Finisher:
    """Minimises SSE/2 + Σ l1·‖w‖ + Σ l2·‖w‖²/2 for one problem, from where descent has ended.

    Where the problem has a Gram matrix, one square root serves a whole path, with no more passes.
    """

    def __init__(self, problem: SumOfSquares, positive: bool) -> None:
        self._problem, self._positive = problem, positive
        self._whole = None if problem.gram is None else SquareRoot(problem)
        self._noise = 10 * problem.resolution(0.0)
        self._at_zero = float(problem.target_squares.sum())
        self._part = (np.zeros(0, np.intp), np.zeros((0, 0)))

    def settle(
        self, coef: np.ndarray, l1: np.ndarray, l2: np.ndarray, final: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Improves `coef` in place. Gives the correlations, and each round's objective and gap."""
        problem, products = self._problem, self._whole or self._problem

        def measure() -> tuple[np.ndarray, float]:
            if self._whole and not final:
                correlations, errors = self._whole.correlations(coef)
            else:
                correlations, errors = problem.correlations(coef, compensated=True)
            return correlations, max(float(errors.sum()), 0.0)

        correlations, errors = measure()
        history: list[tuple[float, float]] = []
        for _ in range(_MOST_ROUNDS):
            moved = self._step(coef, correlations - l2 * coef, errors, l1, l2)
            bent = products.times_gram(moved)
            rounding = (1e-15 * np.sqrt(problem.squares) @ np.abs(coef).sum(axis=0)) ** 2
            if is_small := (moved * bent).sum() <= 1e-12 * errors + rounding:
                errors = max(errors - (moved * (2 * correlations - bent)).sum(), 0.0)
                correlations = correlations - bent
            else:
                correlations, errors = measure()
            history.append(self._gap(coef, correlations, errors, l1, l2, l1 == 0))
            gaps = [gap for _, gap in history[-3:]]
            if gaps[-1] <= _SETTLED:
                break
            if is_small and len(gaps) == 3 and gaps[2] >= max(gaps[:2]) / 2:
                # Steps achieve nothing more, so what X's rounding explains is let pass.
                history[-1] = self._gap(coef, correlations, errors, l1, l2, problem.live)
                break
        return correlations, np.array(history)

    def _step(
        self, coef: np.ndarray, pull: np.ndarray, errors: float, l1: np.ndarray, l2: np.ndarray
    ) -> np.ndarray:
        """Lets in the columns that press hardest, and takes Newton steps. Gives the move."""
        squares, used = self._problem.squares + l2, coef.any(axis=0)
        steepness = column_lengths(pull, self._positive)
        pressing = np.flatnonzero(~used & (steepness > l1) & self._problem.live)
        gains = (steepness - l1)[pressing] ** 2 / squares[pressing]
        entering = pressing[np.argsort(-gains)[: max(10, used.sum())]]
        moved = np.zeros_like(coef)
        columns = np.union1d(np.flatnonzero(used), entering)
        if not 0 < len(columns) <= MOST_NEWTON_COLUMNS:
            return moved
        # Each takes its share of a coordinate step, which together cannot overshoot.
        shares = (1 - l1[entering] / steepness[entering]) / (len(entering) * squares[entering])
        moved[:, entering] = pull[:, entering] * shares
        root, first = self._root(columns), moved[:, columns]
        hessian = _FactoredHessian(root, l2[columns], self._noise[columns], errors**0.5)
        start = (coef[:, columns] + first, pull[:, columns] - hessian.times(first))
        coef[:, columns], more = newton_steps(hessian, *start, l1[columns], self._positive)
        moved[:, columns] += more
        return moved

    def _root(self, columns: np.ndarray) -> np.ndarray:
        if self._whole:
            return self._whole.matrix[:, columns]
        if not np.isin(columns, self._part[0]).all():
            self._part = (columns, SquareRoot(self._problem.of_columns(columns)).matrix)
        return self._part[1][:, self._part[0].searchsorted(columns)]

    def _gap(
        self,
        coef: np.ndarray,
        correlations: np.ndarray,
        errors: float,
        l1: np.ndarray,
        l2: np.ndarray,
        lenient: np.ndarray,
    ) -> tuple[float, float]:
        """The objective and the gap, allowing for the rounding of X in the `lenient` columns."""
        squares, errors = self._problem.squares, max(errors, 1e-24 * self._at_zero)
        reach = np.sqrt(errors) + np.abs(coef).sum(axis=0) @ np.sqrt(squares)
        sizes = lenient * self._noise * (np.sqrt(errors) / (ROUNDING * reach))
        # With this `cross`, the kernel finds the errors that were measured.
        sums = Sums(squares, sizes, -correlations, errors)
        objective, gap = duality_gap(sums, l1, l2, self._positive, coef, correlations.copy())
        return objective, float(relative(gap * objective, objective, self._at_zero))
