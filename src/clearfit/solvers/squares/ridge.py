"""Least squares and ridge: minimise SSE + α·Σ factor·w². Of equal fits, the shortest is given."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import linalg

from clearfit.errors import InputError
from clearfit.solvers.design import Design
from clearfit.solvers.moments import Moments
from clearfit.solvers.neighbours import Neighbourhoods, find_neighbours
from clearfit.solvers.squares.conjugate import Preconditioner, conjugate_gradients
from clearfit.solvers.squares.problem import (
    Solution,
    SumOfSquares,
    problem_of,
    relative,
    rough_gram_pays,
)
from clearfit.solvers.squares.whitening import Whitening, cholesky, shortest, whiten
from clearfit.solvers.squares.wide import RowSystem, compress

# Up to this condition the normal equations alone keep about 11 digits.
_WELL_CONDITIONED = 1e4
_ROUGHLY_CONDITIONED = 2e3
# From this inflation, rounding shows in the sixth digit of the shares of a column's copies.
_SWAMPED = 1e10
# Scores that move by less than this share of the targets' spread are the same fit.
_UNSEEN = 1e-11
# A Gram matrix this small is cheap whatever the number of rows, and for sparse rows too.
_FEW_COLUMNS = 128
_FEW_SPARSE_COLUMNS = 400
# The side of the largest square matrix that a sparse design is turned into: 288 MB.
LARGEST_SQUARE = 6000
# From this tol, a few passes over a dense X cost less than its Gram matrix.
_LOOSE_TOL = 1e-2
# The nanoseconds that a step spends on an entry of a dense X.
_ENTRY_COST = 0.2
_MOST_REFINEMENTS = 10
_MOST_HEAVY_COLUMNS = 100
_EPS = np.finfo(np.float64).eps


def is_wide(design: Design) -> bool:
    return design.n_columns > max(design.n_rows, _FEW_COLUMNS)


def is_factorised(design: Design, tol: float = 0.0) -> bool:
    """Whether a factorisation is the first choice, rather than conjugate gradients."""
    iterates = design.is_sparse or (tol >= _LOOSE_TOL and not design.pass_overhead)
    return not iterates or min(design.n_rows, design.n_columns) <= _FEW_SPARSE_COLUMNS


def _steps_per_factorisation(design: Design) -> int:
    """How many steps of conjugate gradients cost as much as a Gram matrix and its factor."""
    side = min(design.n_rows, design.n_columns)
    if design.is_sparse:
        # A step costs about 100 of a factorisation's flops per stored entry.
        return side**3 // (100 * (design.n_entries + 50_000))
    # Reading an entry takes as long as about 30 flops in float32, or half as many in float64.
    return side // 30 + side**3 // (45 * design.n_entries)


def needs_gram(design: Design) -> bool:
    return is_factorised(design) and not is_wide(design)


def ridge_problem(
    source: Design | Moments, fit_intercept: bool, allow_rough: bool = False
) -> SumOfSquares:
    """With `allow_rough`, a large Gram matrix is left for the solver to take in float32."""
    with_gram = isinstance(source, Moments) or (
        needs_gram(source) and not (allow_rough and rough_gram_pays(source, source.n_columns))
    )
    return problem_of(source, fit_intercept, with_gram)


def ridge_factor(problem: SumOfSquares, factor: np.ndarray, standardize: bool) -> np.ndarray:
    """The penalty factors in the columns' own units."""
    return factor * problem.moments.scale**2 if standardize else factor


class RidgeSolver:
    """Solves one problem for any α, and keeps what the values of α share."""

    def __init__(
        self, problem: SumOfSquares, factor: np.ndarray, tol: float, max_iter: int | None = None
    ) -> None:
        self.problem, self.factor, self.tol, self.max_iter = problem, factor, tol, max_iter
        self.method, self.worst_optimality = "cholesky", 0.0
        self._whitened: tuple[float, Whitening] | None = None
        self.is_wide = problem.gram is None and is_wide(problem.design)
        self.is_factorised = problem.gram is not None or is_factorised(problem.design, tol)

    def of_targets(self, targets: np.ndarray) -> "RidgeSolver":
        return RidgeSolver(self.problem.of_targets(targets), self.factor, self.tol, self.max_iter)

    @cached_property
    def by_rows(self) -> RowSystem | None:
        """The quick way with a wide design, where it applies."""
        problem = self.problem
        if not (self.is_wide and self.factor.all() and problem.live.any()):
            return None
        is_small = problem.n_rows <= LARGEST_SQUARE or not problem.design.is_sparse
        return RowSystem(problem, self.factor) if is_small else None

    @cached_property
    def narrow(self) -> tuple["RidgeSolver", Callable[[np.ndarray], np.ndarray]]:
        """A solver with the same fits and few enough columns to factorise, and the way back."""
        side = min(self.problem.n_rows, self.problem.n_columns)
        if not self.is_factorised and self.problem.design.is_sparse and side > LARGEST_SQUARE:
            raise InputError(
                f"This needs a dense {side:,} × {side:,} matrix, and the limit for sparse X is "
                f"{LARGEST_SQUARE:,} a side. For cross-validation, pass cv=5."
            )
        problem, factor, expand = (
            compress(self.problem, self.factor)
            if self.is_wide
            else (self.problem, self.factor, np.asarray)
        )
        return RidgeSolver(problem, factor, self.tol), expand

    def solve(self, alpha: float, start: np.ndarray | None = None) -> Solution:
        problem = self.problem
        if problem.gram is None and not self.is_factorised:
            solution = self._iterate(
                alpha, np.zeros_like(problem.cross) if start is None else start
            )
            if solution is not None:
                self.method = "sparse_cg"
                return solution
        if not self.is_wide:
            return self._factorise(alpha)
        if self.by_rows and (found := self.by_rows.solve(alpha)):
            return self._solution(found[0], [found[1:]])
        narrow, expand = self.narrow
        solution = narrow._factorise(alpha)
        return solution._replace(coef=expand(solution.coef))

    def _solution(self, coef: np.ndarray, steps: list) -> Solution:
        objective, excess = np.array(steps).transpose(1, 0, 2)
        optimality = relative(excess, objective, self.problem.target_squares).max(axis=1)
        return Solution(coef, np.maximum(objective, 0.0).sum(axis=1), optimality)

    def _whiten(self, alpha: float) -> Whitening:
        if self._whitened is None or self._whitened[0] != alpha:
            self._whitened = (alpha, whiten(self.problem, alpha * self.factor))
        return self._whitened[1]

    def _shortest(self, vectors: np.ndarray) -> np.ndarray:
        """The shortest vectors with the same fits, by the last whitening's aliased columns."""
        if self._whitened is None:
            return vectors
        return shortest(vectors, self._whitened[1], self._metric)

    @cached_property
    def _metric(self) -> np.ndarray:
        # An unpenalised column costs next to nothing.
        return np.maximum(self.factor, 1e-8 * self.factor[self.factor > 0].min(initial=1.0))

    @cached_property
    def _unpenalised(self) -> Whitening:
        return whiten(self.problem, np.zeros(self.problem.n_columns), as_stored=True)

    def _shared_evenly(self, coef: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """Ridge fits at `alpha` or above, at their shortest along the mixes of columns that are 0.

        Only the penalty settles those directions, and a tiny one loses to the gradient's rounding.
        A fit is left alone if the move would raise its penalty, or would change its scores, as a
        mix that holds only up to the rounding of X can. The second result marks those fits.
        """
        problem, (whitened_at, whitening) = self.problem, self._whitened or (0.0, None)
        if not (whitening and whitening.inflation.max() * whitened_at > _SWAMPED * alpha):
            return coef, np.zeros(len(coef), bool)
        moved = shortest(coef, self._unpenalised, self._metric)
        reach = np.abs(moved - coef) @ problem.resolution(0.0)
        is_same_fit = reach <= _UNSEEN * np.sqrt(np.resize(problem.target_squares, len(coef)))
        is_better = is_same_fit & (moved**2 @ self.factor <= (1 + _UNSEEN) * coef**2 @ self.factor)
        return np.where(is_better[:, None], moved, coef), ~is_better

    def inverse_root(self) -> np.ndarray:
        """B such that BᵀB inverts the unpenalised Gram matrix, and gives the shortest answers."""
        return self._shortest(self._whiten(0.0).basis)

    def _factorise(self, alpha: float) -> Solution:
        problem, penalty = self.problem, alpha * self.factor
        self._whitened = None
        if problem.suits_float32() and (
            solve := cholesky(problem.rough_gram(), penalty, _ROUGHLY_CONDITIONED)
        ):
            solution = self._refine(solve, penalty, compensated=False)
            if solution.optimality[-1] < 1e-9:
                return solution
        gram = problem.gram_matrix()
        solve = cholesky(gram.copy(), penalty, _WELL_CONDITIONED)
        if solve is None:
            basis, _, inflation, *_ = self._whiten(alpha)
            compensated = inflation.max() > _WELL_CONDITIONED
            solution = self._refine(lambda rows: (rows @ basis.T) @ basis, penalty, compensated)
            return solution._replace(coef=self._shared_evenly(solution.coef, alpha)[0])
        coef = solve(problem.cross)
        fitted = np.einsum("kp,qp->kq", coef, gram) if len(coef) < 4 else coef @ gram
        correlations = problem.cross - fitted - penalty * coef
        objective = problem.target_squares - (coef * (problem.cross + correlations)).sum(axis=1)
        return self._solution(coef, [(objective, (correlations * solve(correlations)).sum(axis=1))])

    def _refine(
        self, solve: Callable[[np.ndarray], np.ndarray], penalty: np.ndarray, compensated: bool
    ) -> Solution:
        """Newton steps on the true residual, until the coefficients stop changing."""
        problem = self.problem
        scale = np.sqrt(problem.squares + penalty)
        coef, steps = self._shortest(solve(problem.cross)), []

        def step_from(coef: np.ndarray, compensated: bool) -> np.ndarray:
            correlations, errors = problem.correlations(coef, compensated)
            correlations -= penalty * coef
            change = solve(correlations)
            # No fit can be closer than the rounding of its scores.
            rounding = (_EPS * np.einsum("kp,p", np.abs(coef), problem.magnitudes)) ** 2
            steps.append(
                (errors + coef**2 @ penalty, (correlations * change).sum(axis=1) - rounding)
            )
            return change

        before = np.abs(coef * scale).max(axis=1) + 1e-300
        for _ in range(_MOST_REFINEMENTS):
            change = step_from(coef, compensated)
            coef = coef + change
            size = np.abs(change * scale).max(axis=1)
            # Each step shrinks the error by about the same factor as the one before it.
            left = size * (size / before) / (np.abs(coef * scale).max(axis=1) + 1e-300)
            is_stuck = size > before / 2 if steps[1:] else False
            if ((left < (1e-15 if compensated else 1e-10)) | is_stuck).all():
                break
            coef, before = self._shortest(coef), size + 1e-300
        # A step measures the point before it, which beside an exact fit can still look far off.
        for _ in range(2):
            solution = self._solution(coef, steps)
            if solution.optimality[-1] <= self.tol:
                return solution
            coef = coef + step_from(coef, True)
        return self._solution(coef, steps)

    @cached_property
    def _heavy(self) -> tuple[np.ndarray, SumOfSquares | None]:
        """The columns on which the penalty bears least, such as numbers beside levels and words.

        They are often correlated, so conjugate gradients solve for them exactly at each step.
        """
        problem, live = self.problem, np.flatnonzero(self.problem.live)
        with np.errstate(divide="ignore"):
            sizes = problem.squares[live] / self.factor[live]
        stands_out = np.flatnonzero(sizes > 30 * np.median(sizes)) if len(live) else live
        columns = np.sort(live[stands_out[np.argsort(-sizes[stands_out])[:_MOST_HEAVY_COLUMNS]]])
        return columns, problem.of_columns(columns) if len(columns) else None

    @cached_property
    def _neighbours(self) -> Neighbourhoods | None:
        problem, design = self.problem, self.problem.design
        if design.is_sparse or self.is_wide:
            return None
        return find_neighbours(design, problem.centre, problem.live, _ENTRY_COST * design.n_entries)

    def _preconditioner(self, penalty: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        problem = self.problem
        diagonal = problem.squares + penalty + ~problem.live
        if self._neighbours:
            return self._neighbours.inverse(diagonal, penalty)
        scaled, (columns, part) = Preconditioner(problem.live / diagonal), self._heavy
        if part:
            scaled = scaled._replace(block=columns, basis=whiten(part, penalty[columns]).basis)
        return scaled.apply

    def _iterate(self, alpha: float, start: np.ndarray) -> Solution | None:
        """Conjugate gradients; None if factorising turns out to be the shorter way."""
        problem, penalty, tol = self.problem, alpha * self.factor, self.tol
        side = min(problem.n_rows, problem.n_columns)
        limit = self.max_iter or 10_000
        can_factorise = side <= LARGEST_SQUARE or not problem.design.is_sparse
        can_factorise &= self.max_iter is None
        if can_factorise:
            limit = 30 + _steps_per_factorisation(problem.design)
        steps, finished = [], False
        if alpha == 0 and self.factor.all():
            # Scaling the columns would change which of several equal fits is found.
            plain = Preconditioner(problem.live / self.factor).apply
            tried = limit if can_factorise else (limit + 1) // 2
            first, finished = conjugate_gradients(problem, penalty, plain, 0 * start, tol, tried)
            steps, start, limit = [first], first.coef, limit - tried
        if limit and not finished:
            scaled = self._preconditioner(penalty)
            last, finished = conjugate_gradients(problem, penalty, scaled, start, tol, limit)
            steps.append(last)
        if can_factorise and not finished:
            return None
        _, losses, optimality = zip(*steps, strict=True)
        return Solution(steps[-1].coef, np.concatenate(losses), np.concatenate(optimality))

    def spectrum(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """V and d such that the inverse of gram + alphas[i]·diag(factor) is Vᵀ·diag(d[i])·V.

        Whitening at a middle α first makes this accurate whatever the columns' units.
        """
        middle = np.sqrt(alphas.min()) * np.sqrt(alphas.max())
        basis = self._whiten(middle).basis
        values, vectors = np.linalg.eigh((basis * (middle * self.factor)) @ basis.T)
        values = np.clip(values, 0.0, 1.0)
        return vectors.T @ basis, 1 / (1 - values + np.outer(alphas / middle, values))

    def path(self, alphas: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """The coefficients at each α: (alphas, targets, columns)."""
        coefs = np.empty((len(alphas), *self.problem.cross.shape))
        # Several values repay a spectrum even where one would be found by iterating.
        has_spectrum = self.is_factorised or not self.problem.design.is_sparse
        shared = (alphas > 0) & (len(alphas) > 3 and has_spectrum)
        if shared.all() and self.by_rows and (found := self.by_rows.path(alphas)) is not None:
            return found
        for part in spans(alphas, shared):
            narrow, expand = self.narrow
            vectors, shrink = narrow.spectrum(alphas[part])
            along = (narrow.problem.cross @ vectors.T) * shrink[:, None, :]
            short = along.reshape(len(part) * coefs.shape[1], -1) @ vectors
            short, is_doubtful = narrow._shared_evenly(narrow._shortest(short), alphas[part].min())
            shared[part] = ~is_doubtful.reshape(len(part), -1).any(axis=1)
            coefs[part] = expand(short).reshape(len(part), *coefs.shape[1:])
        for index in np.argsort(-alphas):
            if not shared[index]:
                solution = self.solve(alphas[index], start)
                coefs[index] = start = solution.coef
                self.worst_optimality = max(self.worst_optimality, solution.optimality[-1])
        return coefs

    def singular_values(self) -> tuple[int, np.ndarray]:
        """After solving without a penalty: the rank and singular values of the centred X."""
        if self.by_rows and (values := self.by_rows.singular_values()) is not None:
            return int(np.count_nonzero(values)), values
        solver = self.narrow[0] if self.is_wide else self
        problem = solver.problem
        values = np.sqrt(np.maximum(np.linalg.eigvalsh(problem.gram_matrix())[::-1], 0.0))
        rank = int(problem.live.sum())
        if rank and (solver._whitened or values[rank - 1] < 1e-4 * values[0]):
            # The Gram matrix gives the large ones accurately, and its inverse the small ones.
            basis = solver.inverse_root()
            rank = len(basis)
            from_inverse = 1 / np.maximum(linalg.svdvals(basis)[::-1], 1e-300)
            small = values[:rank] < 1e-4 * values[0]
            values[:rank][small] = np.minimum(from_inverse[small], 1e-4 * values[0])
        singular = np.zeros(max(rank, min(self.problem.n_rows, self.problem.n_columns)))
        singular[:rank] = values[:rank]
        return rank, singular


def spans(alphas: np.ndarray, chosen: np.ndarray) -> list[np.ndarray]:
    """The positions of the chosen values, in groups close enough to share one spectrum."""
    positions = np.flatnonzero(chosen)
    decades = np.log10(alphas[positions])
    groups = (decades - decades.min(initial=np.inf)) // 12
    return [positions[groups == group] for group in np.unique(groups)]
