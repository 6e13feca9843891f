"""Underfitting, shown by fitting a more flexible model that does better.

That model is a ridge regression on products, bends and bumps of the columns: it has a closed
form, so it takes hundredths of a second and has no training of its own to go wrong.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax
from scipy.stats import rankdata

from clearfit.diagnosis import sampling, traits
from clearfit.diagnosis.display import figure
from clearfit.diagnosis.generalisation import BEYOND_NOISE
from clearfit.diagnosis.records import Finding
from clearfit.diagnosis.remedies import Remedies
from clearfit.diagnosis.scoring import ERROR_RATE, Sample, row_losses, shown, standard_errors_above
from clearfit.diagnosis.study import Study
from clearfit.estimators.linear.ridge_cv import RidgeCV

_COLUMNS, _PRODUCTS, _BENT_COLUMNS, _BUMP_COLUMNS, _BUMPS = 100, 40, 12, 8, 80
_KNOTS = np.linspace(0, 1, 8)[1:-1]
_FEWEST_ROWS, _MOST_ROWS, _ENOUGH_TEST_ROWS = 24, 2500, 400
_PENALTIES = np.logspace(-2, 4, 7)

_DESCRIPTIONS = {
    "linear": "A linear model with a tuned penalty",
    "products": "A model with squares and products of the columns",
    "curves": "A model with curves and interactions",
}


@dataclass(frozen=True)
class _Trial:
    kind: str
    rows: Sample
    positions: np.ndarray
    predicted: np.ndarray


def check_underfitting(study: Study, remedies: Remedies) -> list[Finding]:
    rows = study.test or study.train
    if rows.loss.mean() <= _least_gain(study, "curves")[1] * rows.baseline.mean():
        # Even a perfect model would gain too little.
        return []
    trial = _try_flexible_model(study)
    if trial is None:
        return []
    rows, at = trial.rows, trial.positions
    theirs = rows.weight[at] * row_losses(study.metric, trial.predicted, rows.targets[at])
    ours, baseline = rows.loss[at], rows.baseline[at].mean()
    if not _clearly_better(study, trial, theirs):
        return []
    better, own, guess = (
        figure(shown(study.metric, loss)) for loss in (theirs.mean(), ours.mean(), baseline)
    )
    metric = f"{study.metric} (of the logarithm)" if study.log_target else study.metric
    message = (
        f"{_DESCRIPTIONS[trial.kind]} reaches {metric} {better} on {len(at):,} rows held out "
        f"from it, where this model has {own} and the baseline {guess}."
    )
    return [Finding("underfitting", message, [], remedies.underfitting(trial.kind))]


def _clearly_better(study: Study, trial: _Trial, theirs: np.ndarray) -> bool:
    rows, at = trial.rows, trial.positions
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
    if study.classifies and of_baseline < 0.3 and not _fewer_mistakes(trial):
        return False
    least_of_own, least_of_baseline = _least_gain(study, trial.kind)
    return bool(of_own > least_of_own and of_baseline > least_of_baseline)


def _least_gain(study: Study, kind: str) -> tuple[float, float]:
    """The gain that is worth a finding, as shares of the model's loss and of the baseline's."""
    # Some shrinkage is what a penalty is for, and some noise is the price of stochastic steps.
    if kind == "linear" or traits.is_stochastic(study.model):
        return 0.1, 0.15
    return (0.1, 0.02) if traits.is_linear(study.model) else (0.2, 0.08)


def _fewer_mistakes(trial: _Trial) -> bool:
    """Sharper probabilities alone are no sign of a missed pattern."""
    rows, at = trial.rows, trial.positions
    ours, theirs = (
        rows.weight[at] * row_losses(ERROR_RATE, predicted, rows.targets[at])
        for predicted in (rows.predicted[at], trial.predicted)
    )
    return standard_errors_above(ours, theirs, paired=True) > 2


def _try_flexible_model(study: Study) -> _Trial | None:
    """Its predictions for the test rows or, where these are few, for folds of the training rows."""
    train, test = study.train, study.test
    # Twins on both sides of a fold would reward memorising.
    distinct = np.unique(study.fingerprints, return_index=True)[1]
    if len(distinct) < len(train) / 2:
        distinct = np.arange(len(train))
    rows = np.random.default_rng(0).permutation(distinct)
    columns = _promising_columns(study)
    if len(rows) < _FEWEST_ROWS or not len(columns) or not train.baseline.any():
        return None
    mean, deviation = (values[columns] for values in study.spread)

    def scaled(sample: Sample) -> np.ndarray:
        # Clipped, or one wild value would be squared into a wild prediction.
        return np.clip((sampling.dense(sample.X, columns) - mean) / deviation, -5, 5)

    Z = scaled(train)

    def fit(on: np.ndarray, new: np.ndarray) -> tuple[str, np.ndarray]:
        on = on[:_MOST_ROWS]
        return _fit_and_predict(Z[on], train.targets[on], train.weight[on], new, study.classifies)

    if test is not None and len(test) >= _ENOUGH_TEST_ROWS:
        kind, predicted = fit(rows, scaled(test))
        return _Trial(kind, test, np.arange(len(test)), predicted)
    folds = np.array_split(rows, 3)[: 3 if len(rows) < 1500 else 1]
    kinds, parts = zip(*(fit(rows[~np.isin(rows, fold)], Z[fold]) for fold in folds), strict=True)
    return _Trial(max(kinds, key=kinds.count), train, np.concatenate(folds), np.vstack(parts))


def _promising_columns(study: Study) -> np.ndarray:
    """Those that correlate best with the target, after any that the errors show to matter.

    A column that acts through a square or a product may not correlate with the target at all. But
    the model's errors, or their sizes, then follow the column's distance from its mean.
    """
    train = study.train
    related = study.most_related(train.targets, _COLUMNS)
    if len(study.varying) <= _COLUMNS:
        return related
    errors = train.targets - train.predicted
    # Ranks, since in a rare column one large error would otherwise look like a pattern.
    signs = sampling.standardised(rankdata(np.column_stack([errors, train.loss]), axis=0))
    distances = sampling.distances(train.X, study.spread[0])
    deviation = sampling.spread(distances)[1]
    scores = np.abs(distances.T @ signs).max(axis=1) / np.where(deviation > 0, deviation, np.inf)
    scores = scores[study.varying] ** 2 / len(train)
    best = np.argsort(-scores)[:_BENT_COLUMNS]
    telling = study.varying[best[scores[best] > 2 * np.log(len(scores) * signs.shape[1])]]
    return np.append(telling, related[~np.isin(related, telling)])[:_COLUMNS]


def _fit_and_predict(
    Z: np.ndarray, targets: np.ndarray, weight: np.ndarray, new: np.ndarray, classifies: bool
) -> tuple[str, np.ndarray]:
    """Fit ever richer sets of features, and keep the best by leave-one-out error."""
    both, n = np.vstack([Z, new]), len(Z)

    def ridge(features: np.ndarray) -> tuple[float, np.ndarray]:
        model = RidgeCV(alphas=_PENALTIES).fit(features[:n], targets, weight)
        return -model.best_score_, model.predict(features).reshape(len(both), -1)

    error, scores = ridge(both)
    kind, features, residuals = "linear", both, targets - scores[:n]
    for name, extend in ("products", _products), ("curves", _curves):
        features = np.hstack([features, extend(both, residuals)])
        richer_error, richer_scores = ridge(features)
        if richer_error < 0.95 * error:
            kind, error, scores = name, richer_error, richer_scores
    if classifies:
        return kind, softmax(_sharpness(scores[:n], targets, weight) * scores[n:], axis=1)
    return kind, scores[n:]


def _products(Z: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The products of two columns that best match the residuals of the first rows."""
    known = Z[: len(residuals)]
    largest = np.argsort(-residuals.var(axis=0))[:4]
    unit = sampling.standardised(residuals[:, largest])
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
    distances = cdist(near, near[: min(_BUMPS, n // 2)], "sqeuclidean")
    # Each bump reaches about as far as the fifth nearest other one.
    reach = np.sort(distances[: distances.shape[1]], axis=0)[5] + 1e-3
    return np.hstack([*bends, 3 * np.exp(-np.minimum(distances / reach, 30))])


def _sharpness(scores: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> float:
    """The factor that turns least-squares scores of classes into the best probabilities."""
    # Softened, since the scores fit these rows better than they will fit new ones.
    doubt = 4 / len(targets)
    softened = weight[:, None] * (targets * (1 - doubt) + doubt / targets.shape[1])

    def loss(factor: float) -> float:
        return -np.sum(softened * log_softmax(factor * scores, axis=1))

    return minimize_scalar(loss, bounds=(0.5, 40), options={"xatol": 0.5}).x
