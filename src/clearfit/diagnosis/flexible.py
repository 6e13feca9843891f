"""Underfitting, shown by fitting a more flexible model that does better.

That model is a ridge regression on products, bends and bumps of the columns: it has a closed
form, so it takes hundredths of a second and has no training of its own to go wrong.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from clearfit.diagnosis import matrices
from clearfit.diagnosis.display import figure
from clearfit.diagnosis.matrices import Matrix
from clearfit.diagnosis.noise import BEYOND_NOISE, standard_errors_above
from clearfit.diagnosis.study import Sample, Study, as_columns, weighted_losses
from clearfit.diagnosis.trials import Symptom
from clearfit.evaluation.objectives import Objective, class_probabilities
from clearfit.evaluation.targets import Targets
from clearfit.solvers.design import LocalDesign
from clearfit.solvers.squares.leave_one_out import leave_one_out
from clearfit.solvers.squares.ridge import RidgeSolver, ridge_problem

_COLUMNS, _PRODUCTS, _BENT_COLUMNS, _BUMP_COLUMNS, _BUMPS = 100, 40, 12, 8, 80
_KNOTS = np.linspace(0, 1, 8)[1:-1]
_FEWEST_ROWS, _MOST_ROWS, _ENOUGH_TEST_ROWS = 24, 2500, 400
_PENALTIES = np.logspace(-2, 4, 7)

_DESCRIPTIONS = {
    "linear": "A linear model with a tuned penalty",
    "products": "A model with squares and products of the columns",
    "curves": "A model with curves and interactions",
}


class _Rival(NamedTuple):
    """The flexible model's `outputs` at the `positions` of some rows that it has not seen."""

    kind: str
    rows: Sample
    positions: np.ndarray
    outputs: np.ndarray


def check_underfitting(study: Study) -> list[Symptom]:
    rows, objective = study.test or study.train, study.objective
    if rows.loss.mean() <= _least_gain(study, "curves")[1] * rows.baseline.mean():
        # Even a perfect model would gain too little.
        return []
    rival = _fit_rival(study)
    if rival is None:
        return []
    rows, at = rival.rows, rival.positions
    theirs = weighted_losses(objective, rows.targets.take(at), rival.outputs)
    theirs *= rows.targets.relative_weights[at].mean()
    if not _clearly_better(study, rival, theirs):
        return []
    better, own, guess = (
        figure(objective.error(loss.mean())) for loss in (theirs, rows.loss[at], rows.baseline[at])
    )
    message = (
        f"{_DESCRIPTIONS[rival.kind]} reaches {objective.error_name} {better} on {len(at):,} rows "
        f"held out from it, where this model has {own} and the baseline {guess}."
    )
    return [Symptom("underfitting", message, cause=rival.kind)]


def _clearly_better(study: Study, rival: _Rival, theirs: np.ndarray) -> bool:
    rows, at = rival.rows, rival.positions
    ours, baseline = rows.loss[at], rows.baseline[at]
    if standard_errors_above(ours, theirs, paired=True) < BEYOND_NOISE:
        return False
    # Merely matching the baseline shows nothing, and a model that fits its own rows better
    # than this is not short of flexibility.
    if standard_errors_above(baseline, theirs, paired=True) < 2:
        return False
    if study.train.loss.mean() / study.train.baseline.mean() < theirs.mean() / baseline.mean():
        return False
    gain = ours.mean() - theirs.mean()
    of_own, of_baseline = gain / ours.mean(), gain / baseline.mean()
    if study.objective.classifies and of_baseline < 0.3 and not _fewer_mistakes(rival):
        return False
    least_of_own, least_of_baseline = _least_gain(study, rival.kind)
    return bool(of_own > least_of_own and of_baseline > least_of_baseline)


def _least_gain(study: Study, kind: str) -> tuple[float, float]:
    """The gain that is worth a finding, as shares of the model's loss and of the baseline's."""
    # Some shrinkage is what a penalty is for, and some noise is the price of stochastic steps.
    if kind == "linear" or study.traits.stochastic:
        return 0.1, 0.15
    return (0.1, 0.02) if study.traits.linear else (0.2, 0.08)


def _fewer_mistakes(rival: _Rival) -> bool:
    """Sharper probabilities alone are no sign of a missed pattern."""
    targets = rival.rows.targets.take(rival.positions)
    ours, theirs = (
        targets.relative_weights * (outputs.argmax(axis=1) != targets.y)
        for outputs in (rival.rows.outputs[rival.positions], rival.outputs)
    )
    return standard_errors_above(ours, theirs, paired=True) > 2


def _fit_rival(study: Study) -> _Rival | None:
    """Its outputs for the test rows or, where these are few, for folds of the training rows."""
    train, test, objective = study.train, study.test, study.objective
    # Twins on both sides of a fold would reward memorising.
    distinct = np.unique(study.fingerprints(train), return_index=True)[1]
    if len(distinct) < len(train) / 2:
        distinct = np.arange(len(train))
    rows = np.random.default_rng(0).permutation(distinct)
    if len(rows) < _FEWEST_ROWS or not len(study.varying) or not train.baseline.any():
        return None

    def fit(on: np.ndarray, new: Matrix, targets: Targets) -> tuple[str, np.ndarray]:
        on = on[:_MOST_ROWS]
        columns = _promising_columns(study, on)
        mean, deviation = (values[columns] for values in study.spread)
        both = np.vstack([matrices.dense(train.X, columns)[on], matrices.dense(new, columns)])
        # Clipped, or one wild value would be squared into a wild prediction.
        Z = np.clip((both - mean) / deviation, -5, 5)
        kind, scores = _fit_and_score(objective, Z, objective.to_learn(train.targets.take(on)))
        if objective.classifies:
            return kind, class_probabilities(scores)
        return kind, objective.outputs(scores, targets.exposure, targets.offset)

    if test is not None and len(test) >= _ENOUGH_TEST_ROWS:
        kind, outputs = fit(rows, test.X, test.targets)
        return _Rival(kind, test, np.arange(len(test)), outputs)
    folds = np.array_split(rows, 3)[: 3 if len(rows) < 1500 else 1]
    fits = (fit(rows[~np.isin(rows, at)], train.X[at], train.targets.take(at)) for at in folds)
    kinds, parts = zip(*fits, strict=True)
    return _Rival(max(kinds, key=kinds.count), train, np.concatenate(folds), np.concatenate(parts))


def _promising_columns(study: Study, rows: np.ndarray) -> np.ndarray:
    """Those that correlate best with the target, after any that the errors show to matter.

    A column that acts through a square or a product may not correlate with the target at all. But
    the model's errors, or their sizes, then follow the column's distance from its mean. Only the
    `rows` to be fitted may choose: among many columns, some fit any rows by chance.
    """
    train, varying = study.train, study.varying
    if len(varying) <= _COLUMNS:
        return varying
    X, y = train.X[rows], study.target_columns[rows]
    related = varying[matrices.largest(matrices.relatedness(X, y)[varying], _COLUMNS)]
    errors = y - train.outputs[rows].reshape(y.shape)
    # Ranks, since in a rare column one large error would otherwise look like a pattern.
    signs = matrices.standardised_ranks(np.column_stack([errors, train.loss[rows]]))
    distances = matrices.distances(X, study.spread[0])
    scores = len(rows) * matrices.relatedness(distances, signs)[varying] ** 2
    best = matrices.largest(scores, _BENT_COLUMNS)
    telling = varying[best[scores[best] > 2 * np.log(len(scores) * signs.shape[1])]]
    return np.append(telling, related[~np.isin(related, telling)])[:_COLUMNS]


def _fit_and_score(objective: Objective, Z: np.ndarray, targets: Targets) -> tuple[str, np.ndarray]:
    """Learn from the first rows of Z, which have `targets`, and give the scores of the others."""
    y, weights, n = as_columns(objective, targets.y), targets.relative_weights, len(targets)
    if not objective.log_link:
        kind, scores = _best_ridge(Z, y, weights)
        return kind, scores[n:] * (
            _sharpness(scores[:n], y, weights) if objective.classifies else 1
        )
    # Iteratively reweighted least squares, which from this start is near its end in two steps.
    mean, ends = (y + targets.mean(targets.y)) / 2, np.log([y.mean() / 1e3, y.max()])
    for _ in range(2):
        curvature = weights * mean[:, 0] ** (2 - objective.power)
        kind, scores = _best_ridge(Z, np.log(mean) + y / mean - 1, curvature / curvature.mean())
        mean = np.exp(scores[:n].clip(*ends))
    return kind, scores[n:].clip(*ends)


def _best_ridge(Z: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[str, np.ndarray]:
    """Fit ever richer sets of features, and keep the best by leave-one-out error."""

    def ridge(features: np.ndarray) -> tuple[float, np.ndarray]:
        known = np.ascontiguousarray(features[: len(y)])
        problem = ridge_problem(LocalDesign(known, y, weights), fit_intercept=True)
        solver = RidgeSolver(problem, np.ones(problem.n_columns), tol=1e-4)
        trials = leave_one_out(solver, _PENALTIES, per_target=False, keep=False, rescaled=None)
        errors = np.array([trial.loss for trial in trials])
        coef = solver.solve(_PENALTIES[np.argmin(errors)]).coef
        return float(np.min(errors)), features @ coef.T + problem.intercept(coef)

    error, scores = ridge(Z)
    kind, features, residuals = "linear", Z, y - scores[: len(y)]
    for name, extend in ("products", _products), ("curves", _curves):
        features = np.hstack([features, extend(Z, residuals)])
        richer_error, richer_scores = ridge(features)
        if richer_error < 0.95 * error:
            kind, error, scores = name, richer_error, richer_scores
    return kind, scores


def _products(Z: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The products of two columns that best match the residuals of the first rows."""
    known = Z[: len(residuals)]
    largest = np.argsort(-residuals.var(axis=0))[:4]
    unit = matrices.standardised(residuals[:, largest])
    match = np.max([((known.T * residual) @ known) ** 2 for residual in unit.T], axis=0)
    first, second = np.triu_indices(Z.shape[1])
    match = (match / ((known**2).T @ known**2 + 1e-9))[first, second]
    # `match` is a squared z-score. Products that chance explains would only dilute the rest.
    count = np.clip(np.sum(match > 1.5 * np.log(len(match))), 1, min(_PRODUCTS, len(known) // 5))
    best = np.argsort(-match)[:count]
    return Z[:, first[best]] * Z[:, second[best]]


def _curves(Z: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Bends along the columns where the residuals vary most, and bumps around some rows."""
    n = len(residuals)
    knots = np.quantile(Z[:n], _KNOTS, axis=0)
    bins = (Z[:n] > knots[:, None]).sum(axis=0)
    unexplained = np.zeros(Z.shape[1])
    for level in range(len(_KNOTS) + 1):
        inside = (bins == level).astype(float)
        unexplained += ((residuals.T @ inside) ** 2).sum(axis=0) / (inside.sum(axis=0) + 1)
    order = np.argsort(-unexplained)
    bent, near = order[:_BENT_COLUMNS], Z[:, order[:_BUMP_COLUMNS]]
    bends = [np.maximum(Z[:, bent] - knot[bent], 0) for knot in knots]
    squares, count = (near**2).sum(axis=1), min(_BUMPS, n // 2)
    distances = squares[:, None] + squares[:count] - 2 * near @ near[:count].T
    # Each bump reaches about as far as the fifth nearest other one.
    reach = np.sort(distances[: distances.shape[1]], axis=0)[5] + 1e-3
    return np.hstack([*bends, 3 * np.exp(-np.minimum(distances / reach, 30))])


def _sharpness(scores: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> float:
    """The factor that turns least-squares scores of classes into the best probabilities."""
    from scipy.optimize import minimize_scalar

    # Softened, since the scores fit these rows better than they will fit new ones.
    doubt = 4 / len(targets)
    softened = weight[:, None] * (targets * (1 - doubt) + doubt / targets.shape[1])

    def loss(factor: float) -> float:
        return -np.sum(softened * log_softmax(factor * scores, axis=1))

    return minimize_scalar(loss, bounds=(0.5, 40), options={"xatol": 0.5}).x
