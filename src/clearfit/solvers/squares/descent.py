"""The elastic net on columns held in memory: coordinate descent, and Newton steps where it stalls.

The objective is SSE/2 + Σ l1·|w| + Σ l2·w²/2. Descent finds which columns are in use. Where those
are nearly collinear it then crawls, and one linear solve on them finishes the job.
"""

from typing import NamedTuple

import numpy as np

from clearfit.kernels.linear.descent import (
    DENSE,
    GRAM,
    SPARSE,
    SWEEPS,
    Store,
    Sums,
    descend,
    descend_along,
)
from clearfit.kernels.linear.gather import dense_columns, sparse_columns
from clearfit.kernels.linear.products import column_sums, row_sums
from clearfit.solvers.design import Design, Matrix
from clearfit.solvers.moments import shift_full_columns
from clearfit.solvers.squares.active_set import DenseHessian, newton_steps
from clearfit.solvers.squares.problem import SumOfSquares

_NO_INDICES, _NO_STARTS, _NO_CENTRE = np.zeros(0, np.uint32), np.zeros(0, np.uint64), np.zeros(0)
# Their Hessian takes 72 MB.
MOST_NEWTON_COLUMNS = 3000
# On fewer entries, a round of descent costs less than the Python around it.
SMALL_MATRIX = 30_000
_MOST_CANCELLATION = 1e4
_FIRST_ROUNDS = 8


class Weighted(NamedTuple):
    """The centred targets times `root`, the roots of the weights; 1/Σweight, or 0 if uncentred."""

    targets: np.ndarray
    root: np.ndarray
    centring: float


class Descent:
    """Holds coefficients, (tasks, columns), and improves them for one penalty after another.

    `matrix` is the Gram matrix or, with `rows`, the weighted columns: sparse, or else centred and
    in Fortran order.
    """

    def __init__(
        self, matrix: Matrix, sums: Sums, coef: np.ndarray, rows: Weighted | None = None
    ) -> None:
        self.matrix, self.sums, self.coef, self.rows = matrix, sums, coef, rows
        self.is_rough = False
        self._trail: list[tuple[float, np.ndarray]] = []
        if rows is None:
            self.store = Store(GRAM, matrix.ravel(), _NO_INDICES, _NO_STARTS, _NO_CENTRE)
        elif isinstance(matrix, np.ndarray):
            self.store = Store(DENSE, matrix.ravel("F"), _NO_INDICES, _NO_STARTS, _NO_CENTRE)
        else:
            indices, starts = matrix.indices.astype(np.uint32), matrix.indptr.astype(np.uint64)
            centre = column_sums(matrix, rows.root[None])[0] * np.sqrt(rows.centring)
            self.store = Store(SPARSE, matrix.data, indices, starts, centre)
        self._start = sums.cross if rows is None else rows.targets
        self._state = np.zeros((len(coef), self._start.shape[1] + 1))
        self.correlations = np.zeros_like(coef)
        self._past = np.empty((SWEEPS, coef.size))
        self._scratch = np.empty(SWEEPS**2 + 2 * coef.size)
        self._refresh()

    def _refresh(self) -> None:
        self._state[:, :-1] = self._start
        if self.coef.any():
            matrix = self.matrix.T if self.store.kind == GRAM else self.matrix
            self._state[:, :-1] -= row_sums(matrix, self.coef)
        if self.store.kind == SPARSE:
            self._state[:, -1] = -np.einsum("kp,p", self.coef, self.store.centre)

    @property
    def residual(self) -> np.ndarray:
        """Without a Gram matrix: the weighted residual, apart from a multiple of the intercept."""
        return self._state[:, :-1]

    def restart(self, coef: np.ndarray, correlations: np.ndarray) -> None:
        """Go on from `coef`. Its true `correlations` make up for a rough Gram matrix's errors."""
        self.coef[:], self._trail = coef, []
        self._refresh()
        if self.is_rough:
            sums = self.sums
            self._start = cross = sums.cross + correlations - self._state[:, :-1]
            # Such that the sum of squared errors comes out true as well.
            constant = sums.target_squares + float((coef * (cross - sums.cross)).sum())
            self.sums = sums._replace(cross=cross, target_squares=constant)
            self._state[:, :-1] = correlations

    def follow_trend(self, alpha: float) -> None:
        """Before a `run` at `alpha`, go on along the line through the last two answers.

        The lasso's path is linear in α until a column enters or leaves.
        """
        if self.matrix.size < SMALL_MATRIX:
            return
        self._trail = [*self._trail[-2:], (alpha, self.coef.copy())]
        if len(self._trail) == 3:
            # Each α is listed with the answer for the one before it.
            (older, _), (newer, before), _ = self._trail
            if older > newer > alpha and newer - alpha < 2 * (older - newer):
                guess = self.coef + (self.coef - before) * ((alpha - newer) / (newer - older))
                self.coef[:] = np.where((guess * self.coef).sum(axis=0) > 0, guess, 0.0)
                self._refresh()

    def run(
        self, l1: np.ndarray, l2: np.ndarray, positive: bool, tol: float, max_rounds: int
    ) -> np.ndarray:
        """Returns the objective and the relative duality gap after each round."""
        parts, budget = [], _FIRST_ROUNDS
        while True:
            history = np.empty((min(budget, max_rounds), 2))
            work = (self._state, self.coef, self.correlations, self._past, self._scratch, history)
            done = descend(self.store, self.sums, l1, l2, positive, tol, *work)
            parts.append(history[:done])
            max_rounds -= done
            if history[done - 1, 1] <= tol or max_rounds == 0:
                return parts[0] if len(parts) == 1 else np.concatenate(parts)
            # Newton's turn comes once descent has cost as much, so at worst half is wasted.
            due = self._newton_cost(int(np.count_nonzero(self.coef.any(axis=0))))
            if sum(map(len, parts)) >= due:
                self.newton_step(l1, l2, positive)
                budget = 2 if budget > 2 else int(due) + 3
            else:
                budget = int(min(due, 64)) + 1

    def run_along(
        self, l1s: np.ndarray, l2s: np.ndarray, positive: bool, tol: float, max_rounds: int
    ) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """`run` for each row of penalties, while few rounds are enough.

        Gives the fits, their histories, and how many rounds of those are filled.
        """
        count = len(l1s)
        coefs, rounds = np.empty((count, *self.coef.shape)), np.empty(count, np.intp)
        histories = np.zeros((count, min(4 * _FIRST_ROUNDS, max_rounds), 2))
        work = (self._state, self.coef, self.correlations, self._past, self._scratch)
        count = descend_along(
            self.store, self.sums, l1s, l2s, positive, tol, work, coefs, histories, rounds
        )
        return coefs[:count], histories[:count], rounds[:count].tolist()

    def _newton_cost(self, n_used: int) -> float:
        """The cost of a Newton step in rounds of descent, from times counted in flops."""
        length = self.matrix.size / self.coef.shape[1]
        build = 0 if self.store.kind == GRAM else 100 + length
        cost = 2e6 + n_used**2 * (n_used / 3 + 100 + build)
        per_entry = 100 if self.store.kind == SPARSE else 12
        return cost / (SWEEPS * self.coef.shape[0] * (n_used + 1) * (per_entry * length + 800))

    def _gram(self, used: np.ndarray) -> np.ndarray:
        if self.store.kind == GRAM:
            return self.matrix.take(used, axis=0).take(used, axis=1)
        columns: Matrix = self.matrix[:, used]
        if isinstance(columns, np.ndarray):
            return columns.T @ columns
        centre = self.store.centre[used]
        return (columns.T @ columns).toarray() - np.outer(centre, centre)

    def newton_step(self, l1: np.ndarray, l2: np.ndarray, positive: bool) -> None:
        """Solve on the columns in use. `correlations` is stale until the next `run`."""
        used = np.flatnonzero(self.coef.any(axis=0))
        if not 0 < len(used) <= MOST_NEWTON_COLUMNS:
            return
        hessian, coef = self._gram(used), self.coef[:, used]
        hessian.flat[:: len(used) + 1] += l2[used]
        correlations = self.correlations[:, used] - l2[used] * coef
        self.coef[:, used] = newton_steps(
            DenseHessian(hessian), coef, correlations, l1[used], positive
        )[0]
        self._refresh()


def sums_of(
    problem: SumOfSquares, columns: np.ndarray | slice, uncentred: np.ndarray | bool
) -> Sums:
    """The `uncentred` columns are allowed the rounding error of their size before centring."""
    squares = problem.squares[columns]
    # That error is a hundredth of what the kernel allows for.
    sizes = np.sqrt(squares) + uncentred * 0.01 * problem.weight**0.5 * np.abs(
        problem.centre[columns]
    )
    cross = np.ascontiguousarray(problem.cross[:, columns])
    return Sums(squares, sizes, cross, float(problem.target_squares.sum()))


def column_lengths(vectors: np.ndarray, positive: bool) -> np.ndarray:
    """Each column's length across the tasks. With `positive`, a negative entry counts as zero."""
    if len(vectors) > 1:
        return np.linalg.norm(vectors, axis=0)
    return np.maximum(vectors[0], 0) if positive else np.abs(vectors[0])


def suits_gram(design: Design, n_columns: int, is_path: bool) -> bool:
    """Whether the Gram matrix of this many columns is no larger than they are.

    A path's many sweeps repay one that is somewhat larger, since a step on it takes no product.
    """
    return n_columns <= design.n_entries / design.n_columns * (3 if is_path else 1)


def descent_on_gram(
    problem: SumOfSquares,
    columns: np.ndarray,
    allow_rough: bool,
    former: tuple[np.ndarray, Descent] | None,
) -> tuple[np.ndarray, Descent]:
    """Descent from zero on ascending `columns`, and the order in which it has them.

    It takes over what it can from the Gram matrix of a `former` set.
    """
    chosen = None if len(columns) == problem.n_columns else columns
    is_rough = allow_rough and len(columns) < problem.n_rows and problem.suits_float32(chosen)
    gram = None
    can_grow = (
        problem.gram is None and not problem.design.is_sparse and (is_rough or chosen is not None)
    )
    if former and can_grow and former[1].store.kind == GRAM and former[1].is_rough <= is_rough:
        stays = np.isin(former[0], columns, assume_unique=True)
        if 2 * stays.sum() > len(columns):
            known = former[1].matrix if stays.all() else former[1].matrix[stays].compress(stays, 1)
            new = np.setdiff1d(columns, former[0], assume_unique=True)
            columns = np.append(former[0][stays], new)
            gram = problem.grown_gram(known, columns, is_rough)
    if gram is None:
        gram = problem.rough_gram(chosen) if is_rough else problem.gram_matrix(chosen)
    sums = sums_of(problem, columns, True)
    descent = Descent(gram, sums, np.zeros_like(sums.cross))
    descent.is_rough = is_rough
    return columns, descent


def descent_on_rows(problem: SumOfSquares, columns: np.ndarray) -> Descent:
    """Descent from zero on a copy of some ascending columns."""
    design, sums = problem.design, sums_of(problem, columns, True)
    coef = np.zeros_like(sums.cross)
    rows, places = design.locate(columns)
    X, y, weight = rows.X, rows.y, rows.weight
    root = np.ones(len(y)) if weight is None else np.sqrt(weight)
    targets = (y.reshape(len(y), -1)[:, problem.targets] - problem.target_centre).T * root
    centring = problem.fit_intercept / problem.weight
    # A mean far from zero was rounded.
    targets -= np.outer(centring * np.einsum("kn,n", targets, root), root)
    if isinstance(X, np.ndarray):
        X = dense_columns(X, places, problem.centre[columns], root)
    else:
        X = sparse_columns(X, places)
        if problem.fit_intercept:
            X = shift_full_columns(X, weight)[0]
        X.data = X.data * root[X.indices]
    return Descent(X, sums, coef, Weighted(targets, root, centring))


def minimise_quadratic(
    hessian: np.ndarray,
    linear: np.ndarray,
    coef: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    tol: float,
    max_rounds: int = 200,
) -> None:
    """Minimise wᵀ·hessian·w/2 − linear·w + Σ l1·|w| + Σ l2·w²/2, in place in `coef`.

    It stops at a duality gap of about `tol` times the quadratic's depth.
    """
    squares = hessian.diagonal().copy()
    # The gap needs a constant that makes the quadratic a sum of squares; this stands in for it.
    alone = (linear**2 / np.where(squares > 0, squares, np.inf)).sum()
    constant = 4 * max(alone, abs(float(linear @ coef)))
    sums = Sums(squares, np.sqrt(np.maximum(squares, 0)), np.array(linear, ndmin=2), constant)
    descent = Descent(np.ascontiguousarray(hessian), sums, np.array(coef, ndmin=2))
    descent.run(l1, l2, False, tol, max_rounds)
    # Where large terms cancel, rounding hides from the gap what a Newton step still finds.
    if (np.abs(descent.coef[0]) @ sums.sizes) ** 2 > _MOST_CANCELLATION * constant:
        descent.newton_step(l1, l2, False)
    coef[:] = descent.coef[0]
