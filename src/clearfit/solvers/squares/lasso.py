"""The elastic net on a design: minimise SSE/(2n) + α·Σ factor·(r·|w| + (1 − r)·w²/2).

With few columns, everything happens on the Gram matrix. With many, descent runs on a working set
of them, and a pass over the rows shows which others should join. Along a path, one set serves a
stretch of penalties, and one pass checks them all.
"""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clearfit.kernels.linear.descent import duality_gap
from clearfit.solvers.design import Design
from clearfit.solvers.moments import Moments
from clearfit.solvers.squares.cancellation import Finisher, cancels, has_long_terms
from clearfit.solvers.squares.descent import (
    SMALL_MATRIX,
    Descent,
    column_lengths,
    descent_on_gram,
    descent_on_rows,
    suits_gram,
    sums_of,
)
from clearfit.solvers.squares.problem import Solution, SumOfSquares, problem_of
from clearfit.solvers.squares.ridge import RidgeSolver

# Up to this many columns the Gram matrix costs less than the passes of one fit, of a path, and of
# the paths of all folds. These and the sizes below were tuned on the least-squares benchmark.
ONE_FIT, ONE_PATH, MANY_PATHS = 256, 700, 3000
_FIRST_SET, _GROWTH, _SPARSE_ROOM = 300, 2.5, 2
_LONGEST_STRETCH = 16
# On a set that still lacks columns, the gap is only brought down by this factor.
_LOOSE = 0.1
# Up to here, a set that is likely to grow large starts as all the columns.
_WHOLE_COLUMNS = 1200
# On a Gram matrix, a final fit gets this close for next to nothing.
_POLISHED = 1e-11
# A float32 Gram matrix carries a fit this close before it must be corrected.
_ROUGH_GAP = 1e-5
_MOST_TIES = 2000


def needs_gram(design: Design, most: int) -> bool:
    most = MANY_PATHS if design.pass_overhead else most
    return design.n_columns <= max(64, min(most, 2 * design.n_entries / design.n_columns))


def lasso_problem(source: Design | Moments, fit_intercept: bool, most: int) -> SumOfSquares:
    with_gram = isinstance(source, Moments) or needs_gram(source, most)
    return problem_of(source, fit_intercept, with_gram)


class LassoSettings(NamedTuple):
    l1_ratio: float
    factor: np.ndarray
    standardize: bool
    positive: bool
    tol: float
    max_iter: int


class _Point(NamedTuple):
    alpha: float
    coef: np.ndarray
    correlations: np.ndarray


class LassoSolver:
    """Solves one problem for one α after another, each from the answer before."""

    def __init__(
        self, problem: SumOfSquares, settings: LassoSettings, start: np.ndarray | None = None
    ) -> None:
        self.problem, self.settings = problem, settings
        scale = problem.moments.scale if settings.standardize else 1.0
        self._l1_factor = problem.weight * settings.factor * scale
        self._l2_factor = self._l1_factor * scale
        # Passes sum before they centre. Without an L1 term, nothing else absorbs X's own rounding.
        uncentred = (problem.gram is None) | (settings.l1_ratio * settings.factor == 0)
        self._sums = sums_of(problem, slice(None), uncentred)
        self.coef, self.correlations = np.zeros_like(self._sums.cross), self._sums.cross
        if start is not None and start.any():
            self.coef[:] = (np.maximum(start, 0.0) if settings.positive else start) * problem.live
            if problem.gram is None:
                self.correlations = problem.correlations(self.coef)[0]
        self._descent: Descent | None = None
        self._columns = np.zeros(0, np.intp)
        self._allow_rough = True
        # The last two answers, and fits made ahead on the working set that are yet to be judged.
        self._behind: deque[_Point] = deque(maxlen=2)
        self._ahead: deque[_Point] = deque()

    @cached_property
    def _finisher(self) -> Finisher:
        return Finisher(self.problem, self.settings.positive)

    def path(self, alphas: np.ndarray) -> list[Solution]:
        """The fits at descending `alphas`, each left as soon as it is within `tol`."""
        self._allow_rough &= self.settings.tol >= _ROUGH_GAP
        easy = self._easy_fits(alphas[alphas * self.settings.l1_ratio > 0])
        values = alphas[len(easy) :].tolist()
        return easy + [
            self.solve(alpha, False, values[at : at + _LONGEST_STRETCH - 1])
            for at, alpha in enumerate(values, 1)
        ]

    def _easy_fits(self, alphas: np.ndarray) -> list[Solution]:
        """The first fits of a path, in one call of a kernel, for as long as descent is enough.

        On a small Gram matrix, a fit takes less time than the Python around it would.
        """
        problem, settings = self.problem, self.settings
        if problem.gram is None or problem.gram.size >= SMALL_MATRIX or not settings.factor.any():
            return []
        descent = Descent(problem.gram, self._sums, self.coef.copy())
        l1s, l2s = self._terms(alphas[:, None])
        coefs, histories, rounds = descent.run_along(
            l1s, l2s, settings.positive, settings.tol, settings.max_iter
        )
        count = int(np.append(has_long_terms(problem, coefs), True).argmax())
        if count:
            self._descent, self.coef = None, coefs[count - 1].copy()
            self.correlations = self._sums.cross - self.coef @ problem.gram
        losses, gaps = histories[..., 0] / problem.weight, histories[..., 1]
        return [
            Solution(coefs[at], losses[at, :done], gaps[at, :done])
            for at, done in enumerate(rounds[:count])
        ]

    def solve(self, alpha: float, final: bool = True, coming: Sequence[float] = ()) -> Solution:
        """The fit at `alpha`. A `final` one is polished. The `coming` penalties will be next."""
        problem, settings = self.problem, self.settings
        l2_strength = alpha * (1 - settings.l1_ratio)
        if not (settings.positive or (alpha * settings.l1_ratio and settings.factor.any())):
            ridge = RidgeSolver(problem, self._l2_factor, settings.tol).solve(l2_strength)
            self._descent, self.coef = None, ridge.coef.copy()
            self.correlations = l2_strength * self._l2_factor * ridge.coef
            return ridge._replace(loss=ridge.loss / (2 * problem.weight))
        l1, l2 = self._terms(alpha)
        if problem.gram is None:
            history = self._solve_by_sets(alpha, final, coming)
        else:
            history = self._solve_on_gram(alpha, final)
        has_stalled = history[-1, 1] > max(settings.tol, _POLISHED) and problem.gram is None
        if cancels(problem, self.coef, l1) or (has_stalled and len(history) < settings.max_iter):
            self.correlations, more = self._finisher.settle(self.coef, l1, l2, final)
            self._descent, history = None, np.vstack([history, more])
        coef = self.coef.copy()
        if final and l2_strength == 0:
            self._share_among_duplicates(coef, l1)
        return Solution(coef, history[:, 0] / problem.weight, history[:, 1])

    def _terms(
        self, alpha: float | np.ndarray, columns: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each column's L1 and L2 strength."""
        ratio = self.settings.l1_ratio
        l1, l2 = self._l1_factor[columns], self._l2_factor[columns]
        return alpha * ratio * l1, alpha * (1 - ratio) * l2

    def _solve_on_gram(self, alpha: float, final: bool) -> np.ndarray:
        settings, (l1, l2) = self.settings, self._terms(alpha)
        if self._descent is None:
            self._descent = Descent(self.problem.gram_matrix(), self._sums, self.coef)
        self.correlations = self._descent.correlations
        self._descent.follow_trend(alpha)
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

    def _solve_by_sets(self, alpha: float, final: bool, coming: Sequence[float]) -> np.ndarray:
        problem, settings, (l1, l2) = self.problem, self.settings, self._terms(alpha)
        positive, tol = settings.positive, settings.tol
        if self._ahead:
            _, self.coef, self.correlations = self._ahead.popleft()
        history: list[tuple[float, float]] = []
        objective, gap = duality_gap(self._sums, l1, l2, positive, self.coef, self.correlations)
        while gap > tol and len(history) < settings.max_iter:
            descent, has_all, stretch = self._working_set(alpha, coming)
            if problem.gram is not None:
                self._descent = None
                return np.vstack([*history, self._solve_on_gram(alpha, final)])
            aim = 0.5 * tol if not final else 0.01 * tol
            aim = aim if has_all else max(_LOOSE * min(gap, 1), 0.5 * tol)
            inner_gap = self._descend(descent, [alpha, *stretch], aim)
            before, gap_before = objective, gap
            objective, gap = duality_gap(self._sums, l1, l2, positive, self.coef, self.correlations)
            history.append((objective, gap))
            if descent.is_rough:
                if inner_gap > aim or objective > before or (has_all and gap > gap_before / 2):
                    self._allow_rough, self._descent = False, None
            elif has_all and (inner_gap > aim or objective >= before):
                break
        self._behind.append(_Point(alpha, self.coef, self.correlations))
        return np.array(history or [(objective, gap)])

    def _descend(self, descent: Descent, alphas: list[float], aim: float) -> float:
        """Fits each α on the working set, and finds all their correlations in one pass.

        The first becomes the present fit, and its gap on the set is returned.
        """
        settings, columns = self.settings, self._columns
        descent.restart(self.coef[:, columns], self.correlations[:, columns])
        rounds = min(settings.max_iter, 30) if descent.is_rough else settings.max_iter
        coefs, residuals, gaps = np.zeros((len(alphas), *self.coef.shape)), [], []
        for alpha, coef in zip(alphas, coefs, strict=True):
            descent.follow_trend(alpha)
            history = descent.run(*self._terms(alpha, columns), settings.positive, aim, rounds)
            gaps.append(history[-1, 1])
            coef[:, columns] = descent.coef
            residuals += [descent.residual * descent.rows.root] if descent.rows else []
        if residuals:
            found = self.problem.correlations_at(np.concatenate(residuals))
        else:
            stacked = self.problem.of_targets(np.tile(np.arange(len(self.coef)), len(alphas)))
            found = stacked.correlations(coefs.reshape(-1, coefs.shape[-1]))[0]
        self._ahead = deque(map(_Point, alphas, coefs, found.reshape(coefs.shape)))
        _, self.coef, self.correlations = self._ahead.popleft()
        return gaps[0]

    def _pressure(self, alpha: float, correlations: np.ndarray) -> np.ndarray:
        """By how much each column's correlation exceeds its L1 term."""
        l1 = alpha * self.settings.l1_ratio * self._l1_factor
        return column_lengths(correlations, self.settings.positive) - l1

    def _stretch(
        self, alpha: float, coming: Sequence[float], used: np.ndarray, most: int
    ) -> tuple[Sequence[float], np.ndarray]:
        """As many coming penalties as `most` columns should serve, and the pressure over them.

        While the columns in use stay the same, the correlations are linear in α.
        """
        pressure = self._pressure(alpha, self.correlations)
        if len(self._behind) == 2 and (older := self._behind[0]).alpha > self._behind[1].alpha:
            newer = self._behind[1]
            trend = (newer.correlations - older.correlations) / (newer.alpha - older.alpha)
            while coming:
                expected = newer.correlations + trend * (coming[-1] - newer.alpha)
                highest = np.maximum(pressure, self._pressure(coming[-1], expected))
                if np.count_nonzero(used | (highest > 0)) <= most:
                    return coming, highest
                coming = coming[: len(coming) * 2 // 3]
        return (), pressure

    def _working_set(
        self, alpha: float, coming: Sequence[float]
    ) -> tuple[Descent, bool, Sequence[float]]:
        """Descent on the columns in use and the next most likely.

        Also whether all that press to join fit in, and the coming penalties that it should serve.
        """
        problem, width = self.problem, self.problem.n_columns
        used = np.asarray(self.coef.any(axis=0))
        n_used = int(np.count_nonzero(used))
        # Sparse columns cost little to carry along.
        room = max(_FIRST_SET, int(_GROWTH * n_used))
        room *= _SPARSE_ROOM if problem.design.is_sparse else 1
        stretch, pressure = self._stretch(alpha, coming, used, room * 2 // 3)
        wanted = used | (pressure > 0)
        n_wanted = int(np.count_nonzero(wanted))
        if self._descent and n_wanted == np.count_nonzero(wanted[self._columns]):
            return self._descent, True, stretch
        # A margin of columns that nearly press saves a pass more often than not.
        margin = max(_FIRST_SET, n_wanted - n_used * bool(stretch)) // 2
        size = min(room, n_wanted + margin, width)
        is_most = 2 * n_wanted > width if width <= _WHOLE_COLUMNS else 3 * size > 2 * width
        if is_most and needs_gram(problem.design, MANY_PATHS):
            size = width
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.where(used, -np.inf, -pressure / np.sqrt(problem.squares))
        columns = np.sort(np.argpartition(distance, size - 1)[:size])
        if suits_gram(problem.design, size, is_path=bool(stretch)):
            former = (self._columns, self._descent) if self._descent else None
            self._columns, self._descent = descent_on_gram(
                problem, columns, self._allow_rough, former
            )
        else:
            self._columns, self._descent = columns, descent_on_rows(problem, columns)
        return self._descent, size >= n_wanted, stretch

    def _share_among_duplicates(self, coef: np.ndarray, l1: np.ndarray) -> None:
        """Descent gives all to one of several copies of a column; the shortest answer shares."""
        problem, positive = self.problem, self.settings.positive
        at_bound = column_lengths(self.correlations, positive) >= 0.99 * l1
        tied = np.flatnonzero(at_bound & problem.live | coef.any(axis=0))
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
        copies = (cosines if positive else np.abs(cosines)) > 1 - 1e-13
        signs = np.sign(cosines) * (copies & np.isclose(price[:, None], price, 1e-12, 0))
        shares = lengths / (np.abs(signs) @ lengths**2)
        coef[:, columns] = (coef[:, columns] * lengths) @ signs * shares

    def largest_alpha(self) -> float:
        """The least α at which every penalised coefficient is zero. Call it before solving."""
        free = self._l1_factor == 0
        if free.any():
            self.solve(1e100, final=False)
        entries = self._pressure(0.0, self.correlations)[~free] / self._l1_factor[~free]
        return float(entries.max(initial=0.0) / self.settings.l1_ratio)

    def errors(self) -> float:
        """The SSE of the last fit."""
        sums = self._sums
        return sums.target_squares - float((self.coef * (sums.cross + self.correlations)).sum())

    def holds_back_a_column(self, alpha: float) -> bool:
        """Whether a column that the fit at `alpha` holds back clearly correlates with the residual.

        The L1 term leaves a column out when its units are far smaller than those of the others.
        The L2 term crushes it when they are far smaller than the target's.
        """
        problem, squares, errors = self.problem, self._sums.squares, self.errors()
        price = self._l1_factor / np.where(problem.live, np.sqrt(squares), np.nan)
        left_out = ~self.coef.any(axis=0) & (price > 10 * price[price > 0].min(initial=np.inf))
        left_out |= problem.live & (self._terms(alpha)[1] > squares)
        steepness = self._pressure(0.0, self.correlations)[left_out]
        explained = (steepness**2 / squares[left_out]).max(initial=0.0)
        # The largest of p squared normal numbers is about 2·log p.
        by_chance = (2 * np.log(len(left_out)) + 10) / problem.n_rows
        return bool(errors > 1e-12 * self._sums.target_squares and explained > by_chance * errors)
