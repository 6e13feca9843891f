"""One linear fit, under any objective, to rows in memory or on disk."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import joblib
import numpy as np

import clearfit
from clearfit.estimators.glm.regressors import TweedieRegressor
from clearfit.evaluation.objectives import Objective
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Examples
from clearfit.maths.losses import tweedie_loss
from clearfit.solvers import design
from clearfit.solvers.blas import one_blas_thread
from clearfit.solvers.glm.data import measure
from clearfit.solvers.glm.fit import fit_glm, fit_roughly
from clearfit.solvers.glm.solve import Settings
from clearfit.solvers.moments import Moments

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The score of a class that the rows lack: a probability of about 1e-13.
_ABSENT = -30.0
# On text, the held-out loss is within a thousandth of its final value after 20 steps of L-BFGS.
_ROUGH_TOL, _ROUGH_STEPS = 1e-2, 25


class Sample(NamedTuple):
    """What an estimator is fitted to, and the total `weight` of its rows.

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

    def fit(self, estimator: Any) -> Any:
        return estimator.fit(self.X, self.y, sample_weight=self.weights)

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


def estimator_for(objective: Objective, penalty: float, l1_ratio: float, weight: float) -> Any:
    """Minimises Σ weight·loss + penalty·(r‖w‖₁ + (1 − r)‖w‖²/2), over rows of this total weight."""
    if objective.classifies:
        return clearfit.LogisticRegression(C=1 / penalty, l1_ratio=l1_ratio)
    if objective.log_link:
        return TweedieRegressor(
            power=objective.power, link="log", alpha=penalty / weight, l1_ratio=l1_ratio
        )
    if l1_ratio:
        return clearfit.ElasticNet(alpha=penalty / weight, l1_ratio=l1_ratio)
    return clearfit.Ridge(alpha=penalty)


def predictor_of(estimator: Any, objective: Objective) -> Predictor:
    """A fitted estimator as plain arrays, so that predicting needs no solver and no compiler."""
    coef = np.array(estimator.coef_, dtype=np.float64, ndmin=2).T
    intercept = np.array(estimator.intercept_, dtype=np.float64, ndmin=1)
    if len(intercept) < objective.score_count:
        present, scored = estimator.classes_, estimator.classes_[-len(intercept) :]
        known, shape = (coef, intercept), (len(coef), objective.score_count)
        coef, intercept = np.zeros(shape), np.full(shape[1], _ABSENT)
        intercept[present] = 0.0
        coef[:, scored], intercept[scored] = known
    history = {name: np.asarray(values) for name, values in estimator.history_.items()}
    converged = bool(np.all(estimator.converged_))
    return Predictor(np.ascontiguousarray(coef), intercept, history, converged=converged)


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
    return next(ridge_fits(sample, [penalty], factor, start, rough))


def ridge_fits(
    sample: Sample,
    penalties: Sequence[float] | np.ndarray,
    factor: np.ndarray | None = None,
    start: Predictor | None = None,
    rough: bool = True,
) -> Iterator[Predictor]:
    _, coefs, intercepts = clearfit.ridge_path(
        sample.X,
        sample.y,  # type: ignore[arg-type]  # None goes with moments or a design
        alphas=np.array(penalties),
        fit_intercept=True,
        sample_weight=sample.weights,
        penalty_factor=factor,
        coef_init=None if start is None else start.coef[:, 0],
        tol=_ROUGH_TOL if rough else 1e-4,
    )
    return from_path(sample, coefs, intercepts)


def from_path(sample: Sample, coefs: np.ndarray, intercepts: np.ndarray) -> Iterator[Predictor]:
    for coef, intercept in zip(coefs.T, intercepts - sample.shifted_scores(coefs), strict=True):
        yield Predictor(coef[:, None], np.array([intercept]))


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
    rows = sample.X
    if not isinstance(rows, design.Design):
        assert sample.y is not None
        y = sample.y.astype(np.intp if objective.classifies else np.float64)
        rows = design.LocalDesign(rows, y, sample.weights)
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
