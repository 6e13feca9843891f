"""The elastic net on a design: minimise SSE/(2n) + α·Σ factor·(r·|w| + (1 − r)·w²/2).

With few columns, everything happens on the Gram matrix. With many, descent runs on a working set
of them, and a pass over the rows shows which others should join.
"""

from typing import NamedTuple

import numpy as np

from clearfit.kernels.linear.descent import duality_gap
from clearfit.solvers.design import Design
from clearfit.solvers.moments import Moments
from clearfit.solvers.squares.cancellation import cancels, settle
from clearfit.solvers.squares.descent import Descent, descent_on, sums_of
from clearfit.solvers.squares.problem import Solution, SumOfSquares, problem_of
from clearfit.solvers.squares.ridge import RidgeSolver

# Up to here the Gram matrix costs less than the passes of one fit, and of a whole path.
_GRAM_COLUMNS, _PATH_GRAM_COLUMNS = 256, 3000
_FIRST_SET, _GROWTH, _SPARSE_ROOM = 300, 2.5, 2
# On a set that still lacks columns, the gap is only brought down by this factor.
_LOOSE = 0.1
# Up to here, a set that is likely to grow large starts as all the columns.
_WHOLE_COLUMNS = 1200
# On a Gram matrix, a final fit gets this close for next to nothing.
_POLISHED = 1e-11
_MOST_TIES = 2000


def needs_gram(design: Design, is_path: bool) -> bool:
    most = _PATH_GRAM_COLUMNS if is_path or design.pass_overhead else _GRAM_COLUMNS
    return design.n_columns <= max(64, min(most, 2 * design.n_entries / design.n_columns))


def lasso_problem(
    source: Design | Moments, fit_intercept: bool, is_path: bool = False
) -> SumOfSquares:
    with_gram = isinstance(source, Moments) or needs_gram(source, is_path)
    return problem_of(source, fit_intercept, with_gram)


class LassoSettings(NamedTuple):
    l1_ratio: float
    factor: np.ndarray
    standardize: bool
    positive: bool
    tol: float
    max_iter: int


class LassoSolver:
    """Solves one problem for one α after another, each from the answer before."""

    def __init__(
        self, problem: SumOfSquares, settings: LassoSettings, start: np.ndarray | None = None
    ) -> None:
        self.problem, self.settings = problem, settings
        scale = problem.moments.scale if settings.standardize else 1.0
        self._l1_factor = problem.weight * settings.factor * scale
        self._l2_factor = self._l1_factor * scale
        self._sums = sums_of(problem)
        self.coef, self.slopes = np.zeros_like(self._sums.cross), self._sums.cross
        if start is not None and start.any():
            self.coef[:] = (np.maximum(start, 0.0) if settings.positive else start) * problem.live
            if problem.gram is None:
                self.slopes = problem.slopes(self.coef)[0]
        self._descent: Descent | None = None
        self._columns = np.zeros(0, np.intp)
        self._allow_rough = True

    def solve(self, alpha: float, final: bool = True) -> Solution:
        """The fit at `alpha`. One that is not `final` is left as soon as it is within `tol`."""
        problem, settings = self.problem, self.settings
        l1_strength, l2_strength = alpha * settings.l1_ratio, alpha * (1 - settings.l1_ratio)
        if not settings.positive and not (l1_strength and settings.factor.any()):
            ridge = RidgeSolver(problem, self._l2_factor, settings.tol).solve(l2_strength)
            self._descent = None
            self.coef, self.slopes = ridge.coef.copy(), l2_strength * self._l2_factor * ridge.coef
            return ridge._replace(loss=ridge.loss / (2 * problem.weight))
        l1, l2 = l1_strength * self._l1_factor, l2_strength * self._l2_factor
        if problem.gram is None:
            history = self._solve_by_sets(l1, l2, final)
        else:
            history = self._solve_on_gram(l1, l2, final)
        coef = self.coef.copy()
        if final and history[-1, 1] <= max(settings.tol, 1e-12) and cancels(problem, coef):
            history = np.vstack([history, settle(problem, coef[0], l1, l2, settings.positive)])
        if final and l2_strength == 0:
            self._share_among_duplicates(coef, l1)
        return Solution(coef, history[:, 0] / problem.weight, history[:, 1])

    def _solve_on_gram(self, l1: np.ndarray, l2: np.ndarray, final: bool) -> np.ndarray:
        settings = self.settings
        if self._descent is None:
            self._descent = Descent(self.problem.gram_matrix(), self._sums, self.coef)
        self.slopes = self._descent.slopes
        history = self._descent.run(l1, l2, settings.positive, settings.tol, settings.max_iter)
        spare = min(settings.max_iter - len(history), 12 + 2 * len(history))
        # Near an exact fit, rounding hides from the gap what a Newton step still finds.
        nearly_exact = history[-1, 0] < 1e-5 * self._sums.target_squares
        if final and spare and (nearly_exact or history[-1, 1] > _POLISHED):
            if nearly_exact:
                self._descent.newton_step(l1, l2, settings.positive)
            more = self._descent.run(l1, l2, settings.positive, _POLISHED, spare)
            history = np.concatenate([history, more])
            # The objective only falls, so an earlier bound on its excess still holds.
            history[:, 1] = np.minimum.accumulate(history[:, 1])
        return history

    def _solve_by_sets(self, l1: np.ndarray, l2: np.ndarray, final: bool) -> np.ndarray:
        problem, settings = self.problem, self.settings
        positive, tol = settings.positive, settings.tol
        history: list[tuple[float, float]] = []
        objective, gap = duality_gap(self._sums, l1, l2, positive, self.coef, self.slopes)
        while gap > tol and len(history) < settings.max_iter:
            descent, has_all = self._working_set(l1)
            columns = self._columns
            if problem.gram is not None:
                self._descent = None
                return np.vstack([*history, self._solve_on_gram(l1, l2, final)])
            if descent.is_rough:
                descent.correct(self.slopes[:, columns])
            aim = (
                tol * (0.01 if final else 0.5) if has_all else max(_LOOSE * min(gap, 1), 0.5 * tol)
            )
            rounds = min(settings.max_iter, 30) if descent.is_rough else settings.max_iter
            inner = descent.run(l1[columns], l2[columns], positive, aim, rounds)
            self.coef[:, columns] = descent.coef
            if descent.rows is None:
                self.slopes = problem.slopes(self.coef)[0]
            else:
                self.slopes = problem.slopes_at(descent.residual * descent.rows.root)
            before, gap_before = objective, gap
            objective, gap = duality_gap(self._sums, l1, l2, positive, self.coef, self.slopes)
            history.append((objective, gap))
            if descent.is_rough:
                if inner[-1, 1] > aim or objective > before or (has_all and gap > gap_before / 2):
                    self._allow_rough, self._descent = False, None
            elif has_all and (inner[-1, 1] > aim or objective >= before):
                break
        return np.array(history or [(objective, gap)])

    def _steepness(self) -> np.ndarray:
        if len(self.slopes) > 1:
            return np.linalg.norm(self.slopes, axis=0)
        return np.maximum(self.slopes[0], 0) if self.settings.positive else np.abs(self.slopes[0])

    def _working_set(self, l1: np.ndarray) -> tuple[Descent, bool]:
        """The columns in use and the next most likely, and whether all that press to join fit."""
        problem = self.problem
        used = self.coef.any(axis=0)
        pressure = self._steepness() - l1
        wanted = used | (pressure > 0)
        n_used, n_wanted = int(np.count_nonzero(used)), int(np.count_nonzero(wanted))
        if self._descent and n_wanted == np.count_nonzero(wanted[self._columns]):
            return self._descent, True
        # A margin of columns that nearly press saves a pass more often than not.
        margin = max(_FIRST_SET, n_wanted) // 2
        # Sparse columns cost little to carry along.
        room = max(_FIRST_SET, int(_GROWTH * n_used)) * (
            _SPARSE_ROOM if problem.design.is_sparse else 1
        )
        size = min(room, n_wanted + margin, len(l1))
        likely = n_wanted if len(l1) <= _WHOLE_COLUMNS else size
        if 2 * likely > len(l1) and needs_gram(problem.design, is_path=True):
            size = len(l1)
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.where(used, -np.inf, -pressure / np.sqrt(problem.squares))
        self._columns = columns = np.sort(np.argpartition(distance, size - 1)[:size])
        coef = self.coef.take(columns, axis=1)
        self._descent = descent_on(problem, columns, coef, self._allow_rough)
        return self._descent, size >= n_wanted

    def _share_among_duplicates(self, coef: np.ndarray, l1: np.ndarray) -> None:
        """Descent gives all to one of several copies of a column; the shortest answer shares."""
        problem = self.problem
        tied = np.flatnonzero((self._steepness() >= 0.99 * l1) & problem.live | coef.any(axis=0))
        lengths = np.sqrt(problem.squares[tied])
        marks = np.abs(problem.cross[:, tied]).sum(axis=0) / lengths
        order = marks.argsort()
        alike = np.flatnonzero(np.diff(marks[order]) <= 1e-12 * marks[order[1:]])
        if not 0 < len(alike) <= _MOST_TIES:
            return
        chosen = np.unique([order[alike], order[alike + 1]])
        columns, lengths = tied[chosen], lengths[chosen]
        cosines = problem.gram_matrix(columns) / np.outer(lengths, lengths)
        price = l1[columns] / lengths
        copies = (cosines if self.settings.positive else np.abs(cosines)) > 1 - 1e-13
        signs = np.sign(cosines) * (copies & np.isclose(price[:, None], price, 1e-12, 0))
        shares = lengths / (np.abs(signs) @ lengths**2)
        coef[:, columns] = (coef[:, columns] * lengths) @ signs * shares

    def largest_alpha(self) -> float:
        """The least α at which every penalised coefficient is zero. Call it before solving."""
        free = self._l1_factor == 0
        if free.any():
            self.solve(1e100, final=False)
        entries = self._steepness()[~free] / self._l1_factor[~free]
        return float(entries.max(initial=0.0) / self.settings.l1_ratio)

    def hides_signal(self, alpha: float) -> bool:
        """Whether a column that the fit at `alpha` holds back clearly correlates with the residual.

        The L1 term leaves a column out when its units are far smaller than those of the others.
        The L2 term crushes it when they are far smaller than the target's.
        """
        problem, sums = self.problem, self._sums
        errors = sums.target_squares - (self.coef * (sums.cross + self.slopes)).sum()
        price = self._l1_factor / np.where(problem.live, np.sqrt(sums.squares), np.nan)
        left_out = ~self.coef.any(axis=0) & (price > 10 * price[price > 0].min(initial=np.inf))
        left_out |= problem.live & (
            alpha * (1 - self.settings.l1_ratio) * self._l2_factor > sums.squares
        )
        explained = (self._steepness()[left_out] ** 2 / sums.squares[left_out]).max(initial=0.0)
        by_chance = (2 * np.log(len(left_out)) + 10) / problem.n_rows
        return bool(errors > 1e-12 * sums.target_squares and explained > by_chance * errors)
