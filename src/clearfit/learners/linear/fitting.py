"""One linear fit, under any objective, to rows in memory or on disk.

The solvers are called without their estimators, which spares a command the import of scikit-learn.
"""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import joblib
import numpy as np
from numpy.typing import DTypeLike

from clearfit.evaluation.objectives import Objective
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Examples
from clearfit.maths.losses import tweedie_loss
from clearfit.solvers import design
from clearfit.solvers.blas import one_blas_thread, with_one_blas_thread
from clearfit.solvers.glm.data import measure
from clearfit.solvers.glm.fit import fit_glm, fit_roughly
from clearfit.solvers.glm.solve import Settings
from clearfit.solvers.moments import Moments
from clearfit.solvers.squares.lasso import (
    ONE_FIT,
    ONE_PATH,
    LassoSettings,
    LassoSolver,
    lasso_problem,
)
from clearfit.solvers.squares.problem import Solution, SumOfSquares
from clearfit.solvers.squares.ridge import RidgeSolver, ridge_problem

if TYPE_CHECKING:
    from scipy.sparse import csr_array

T = TypeVar("T")

# The estimators' defaults.
_TOL, _MOST_SWEEPS = 1e-4, 1000
# The lasso's weak end is the slow one and is seldom wanted, so it is fitted this far ahead at most.
_STRETCH = 3
# On text, the held-out loss is within a thousandth of its final value after 20 steps of L-BFGS.
_ROUGH_TOL, _ROUGH_STEPS = 1e-2, 25


class Sample(NamedTuple):
    """What a solver is given, and the total `weight` of its rows.

    `X` is a matrix, or else moments or a design in blocks, which hold y and the weights too.
    Its first features may have had a `shift` taken off, which changes only the intercept.
    """

    X: "np.ndarray | csr_array | Moments | design.Design"
    y: np.ndarray | None
    weights: np.ndarray | None
    weight: float
    shift: np.ndarray = np.empty(0)

    @classmethod
    def of(cls, examples: Examples) -> "Sample":
        blocks, targets = examples
        weight = len(targets) if targets.weights is None else float(targets.weights.sum())
        X, shift = blocks.shifted_to_sparse() or (blocks.matrix(), np.empty(0))
        return cls(X, targets.y, targets.weights, weight, shift)

    @classmethod
    def of_pieces(cls, pieces: Sequence[Callable[[], Examples]]) -> "Sample":
        """Several pieces stay with Dask, which makes each pass of the solver."""
        first = pieces[0]()
        if len(pieces) == 1:
            return cls.of(first)
        from clearfit.cluster.blocks import Blocks
        from clearfit.cluster.design import BlockDesign

        narrow = first.blocks.narrow
        sizes = Blocks.listing(pieces).map(_sizes)
        rows, entries, weight = np.sum(sizes, axis=0)
        starts = np.cumsum([0, *(size[0] for size in sizes[:-1])]).tolist()
        blocks = Blocks.listing(list(zip(starts, pieces, strict=True))).then(_design_rows, narrow)
        whole = BlockDesign(blocks, int(rows), first.blocks.width, None if narrow else int(entries))
        whole = whole.kept_if_room()
        if not whole.blocks.is_kept:
            # Encoding a piece takes far longer than a pass over it, so it waits on disk instead.
            folder = tempfile.mkdtemp(prefix="clearfit-")
            weakref.finalize(whole, shutil.rmtree, folder, ignore_errors=True)
            whole.blocks = Blocks.listing(blocks.map(_saved, folder)).then(joblib.load, "c")
        return cls(whole, None, None, float(weight))

    def source(self, y_type: DTypeLike) -> design.Design | Moments:
        if isinstance(self.X, design.Design | Moments):
            return self.X
        return design.LocalDesign(self.X, np.array(self.y, y_type), self.weights)

    def shifted_scores(self, coef: np.ndarray) -> np.ndarray:
        """What the `shift` takes off each score."""
        return self.shift @ coef[: len(self.shift)]

    def unshifted(self, fit: Predictor) -> Predictor:
        """A fit to `X` as one to the features themselves."""
        return replace(fit, intercept=fit.intercept - self.shifted_scores(fit.coef))


def _sizes(piece: Callable[[], Examples]) -> tuple[int, int, float]:
    blocks, targets = piece()
    weight = len(targets) if targets.weights is None else targets.weights.sum()
    return len(targets), blocks.entries, weight


def _design_rows(placed: tuple[int, Callable[[], Examples]], narrow: bool) -> design.Rows | None:
    start, (blocks, targets) = placed[0], placed[1]()
    X = blocks.toarray() if narrow else blocks.tocsr()
    return design.Rows(X, targets.y, targets.weights, start) if len(targets) else None


def _saved(rows: design.Rows, folder: str) -> str:
    return joblib.dump(rows, f"{folder}/rows-{rows.start}")[0]


def fit_linear(
    objective: Objective,
    sample: Sample,
    l2: float | np.ndarray,
    start: Predictor | None = None,
    rough: bool = False,
) -> Predictor:
    """Minimise Σ weight·loss + Σⱼ l2ⱼ·wⱼ²/2. `start` is a fit with a penalty near this one."""
    penalty = float(np.median(l2))
    factor = l2 / penalty if isinstance(l2, np.ndarray) else None
    if objective.name != "squared":
        return next(glm_fits(objective, sample, [penalty], 0.0, factor, start, rough))
    fit = next(ridge_fits(sample, [penalty], factor, start, rough))
    return replace(fit, converged=True) if rough else fit


def ridge_fits(
    sample: Sample,
    penalties: Sequence[float] | np.ndarray,
    factor: np.ndarray | None = None,
    start: Predictor | None = None,
    rough: bool = True,
) -> Iterator[Predictor]:
    """A fit for each falling penalty, each from the one before, made only when it is asked for."""
    problem = ridge_problem(sample.source(np.float64), fit_intercept=True)
    factor = np.ones(problem.n_columns) if factor is None else np.array(factor, np.float64)
    solver = RidgeSolver(problem, factor, _ROUGH_TOL if rough else _TOL)
    coef = None if start is None else np.array(start.coef.T, np.float64, order="C")
    for penalty in penalties:
        solution = _solved(sample.X, partial(solver.solve, float(penalty), coef))
        coef = solution.coef
        yield _of_squares(sample, problem, solution)


def ridge_path(sample: Sample, penalties: np.ndarray) -> Iterator[Predictor]:
    """The fits at all the penalties, from one factorisation."""
    problem = ridge_problem(sample.source(np.float64), fit_intercept=True)
    solver = RidgeSolver(problem, np.ones(problem.n_columns), _TOL)
    for coef in _solved(sample.X, partial(solver.path, penalties)):
        yield sample.unshifted(Predictor(coef.T.copy(), problem.intercept(coef)))


def lasso_fits(sample: Sample, alphas: np.ndarray, l1_ratio: float) -> Iterator[Predictor]:
    """Minimise SSE/2n + α·(r‖w‖₁ + (1 − r)‖w‖²/2) for each falling α. A lone fit is polished."""
    most = ONE_FIT if len(alphas) == 1 else ONE_PATH
    problem = lasso_problem(sample.source(np.float64), True, most)
    settings = LassoSettings(l1_ratio, np.ones(problem.n_columns), False, False, _TOL, _MOST_SWEEPS)
    solver = LassoSolver(problem, settings)
    if len(alphas) == 1:
        solution = _solved(sample.X, partial(solver.solve, float(alphas[0])))
        yield _of_squares(sample, problem, solution)
        return
    for stretch in np.split(alphas, range(_STRETCH, len(alphas), _STRETCH)):
        for solution in _solved(sample.X, partial(solver.path, stretch)):
            yield _of_squares(sample, problem, solution)


@with_one_blas_thread
def _solved(X: object, solve: Callable[[], T]) -> T:
    """With as many threads for BLAS as suit the shape of X."""
    return solve()


def _of_squares(sample: Sample, problem: SumOfSquares, solution: Solution) -> Predictor:
    coef, losses, optimality = solution
    history, converged = {"loss": losses, "optimality": optimality}, bool(optimality[-1] <= _TOL)
    fit = Predictor(coef.T.copy(), problem.intercept(coef), history, converged=converged)
    return sample.unshifted(fit)


def glm_fits(
    objective: Objective,
    sample: Sample,
    penalties: Sequence[float],
    l1_ratio: float,
    factor: np.ndarray | None = None,
    start: Predictor | None = None,
    rough: bool = True,
) -> Iterator[Predictor]:
    """A fit for each penalty, each from the one before, made only when it is asked for."""
    rows = sample.source(np.intp if objective.classifies else np.float64)
    assert isinstance(rows, design.Design)
    data = measure(rows, objective.class_count or tweedie_loss(objective.power))
    settings = Settings(np.ones(rows.n_columns) if factor is None else factor)
    if rough:
        settings = settings._replace(tol=_ROUGH_TOL, max_iter=_ROUGH_STEPS)
    solve = one_blas_thread()(fit_roughly if rough else fit_glm)
    model = None
    if start is not None:
        model = np.column_stack([start.coef.T, start.intercept + sample.shifted_scores(start.coef)])
    for penalty in penalties:
        model, history, converged, *_ = solve(data, settings, penalty, l1_ratio, model)
        coef = np.ascontiguousarray(model[:, :-1].T)
        intercept = model[:, -1] - sample.shifted_scores(coef)
        yield Predictor(coef, intercept, history, converged=rough or bool(converged))
