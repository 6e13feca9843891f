"""The folds of `LogisticRegressionCV` and the scores on them, in memory and on Dask."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from clearfit.errors import InputError
from clearfit.estimators.designs import check_splits
from clearfit.estimators.glm.logistic import LogisticRegression
from clearfit.estimators.lazy import Classified
from clearfit.estimators.types import MatrixLike, Scoring, Splitter
from clearfit.estimators.validation import check_sample_weight
from clearfit.kernels.glm.sums import LOSS, WEIGHT, Family, loss_sums
from clearfit.maths.losses import LogLoss, SoftmaxLoss
from clearfit.solvers.design import Design, LocalDesign, Rows
from clearfit.solvers.glm.data import measure, row_scores
from clearfit.solvers.glm.selection import Fold, Score
from clearfit.solvers.squares.folds import positions

# "warn" is scikit-learn's own default, which `get_params` hands on.
DEFAULT_SCORING = (None, "auto", "warn")
_BY_LOG_LOSS = (*DEFAULT_SCORING, "neg_log_loss")

Scorer = Callable[[BaseEstimator, MatrixLike, ArrayLike, ArrayLike | None], float]


class _Options(Protocol):
    cv: Splitter
    scoring: Scoring
    fit_intercept: bool


def scorer_for(scoring: Scoring, classes: np.ndarray, is_fold: bool = True) -> Scorer:
    """On a fold, which may lack some classes, a metric that takes `labels` is told them all.

    Of two classes the second is the positive one, as in scikit-learn's own cross-validation.
    Elsewhere a metric keeps its own positive label, 1, if that is a class.
    """
    scorer = get_scorer(scoring)
    if hasattr(scorer, "_score_func") and hasattr(scorer, "_kwargs"):
        accepted = inspect.signature(scorer._score_func).parameters
        known = {"labels": classes} if is_fold else {}
        if len(classes) == 2 and (is_fold or 1 not in classes.tolist()):
            known["pos_label"] = classes[-1]
        scorer = copy.copy(scorer)
        scorer._kwargs = {name: known[name] for name in known if name in accepted} | scorer._kwargs

    def score(model: BaseEstimator, X: MatrixLike, y: ArrayLike, weight: ArrayLike | None) -> float:
        return scorer(model, X, y, **({} if weight is None else {"sample_weight": weight}))

    return score


def _classifier(classes: np.ndarray, model: np.ndarray) -> LogisticRegression:
    classifier = LogisticRegression()
    classifier.classes_, classifier.n_features_in_ = classes, model.shape[1] - 1
    classifier.coef_, classifier.intercept_ = model[:, :-1].copy(), model[:, -1].copy()
    return classifier


def score_outputs(
    scorer: Scorer, classes: np.ndarray, scores: np.ndarray, y: ArrayLike, weight: ArrayLike | None
) -> float:
    """Scores a model as the identity applied to its raw scores, so that only those are gathered."""
    identity = np.eye(scores.shape[1], scores.shape[1] + 1)
    return scorer(_classifier(classes, identity), scores, y, weight)


def _negative_log_loss(test: Design, model: np.ndarray) -> float:
    family = Family(LogLoss() if len(model) == 1 else SoftmaxLoss())
    used = np.flatnonzero(model[:, :-1].any(axis=0))
    # Picking a column out of an array costs about as much as passing over eight.
    if isinstance(test, LocalDesign) and not test.is_sparse and 0 < 8 * len(used) < test.n_columns:
        test, model = test.of_columns(used), model.take(np.append(used, -1), axis=1)
    totals, _ = test.sum_over_rows(loss_sums, family, model)
    if not totals[WEIGHT]:
        raise InputError("Every sample_weight in the test rows of a fold is zero.")
    return -totals[LOSS] / totals[WEIGHT]


def _is_count(cv: Splitter, groups: ArrayLike | None) -> bool:
    return groups is None and (cv is None or isinstance(cv, (int, np.integer)))


def folds_in_memory(
    options: _Options,
    rows: Rows,
    classes: np.ndarray,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
) -> list[Fold]:
    # Class weights shape the fit; the scores count rows by their own weights alone.
    plain = replace(rows, weight=check_sample_weight(sample_weight, len(rows.y)))

    def scorer(test: np.ndarray | slice) -> Score:
        held = plain.take(test)
        if options.scoring in _BY_LOG_LOSS:
            return partial(_negative_log_loss, LocalDesign.of(held))
        score, labels = scorer_for(options.scoring, classes), classes[held.y]
        return lambda model: score(_classifier(classes, model), held.X, labels, held.weight)

    cv = options.cv
    cv = check_cv(cv, rows.y, classifier=True) if _is_count(cv, groups) else cv
    folds = []
    for train, test in check_splits(cv, LocalDesign.of(rows), rows.X, classes[rows.y], groups):
        # Giving the test rows no weight saves a copy of the training rows.
        times = np.bincount(positions(train), minlength=len(rows.y)).astype(np.float64)
        training = LocalDesign(
            rows.X, rows.y, times if rows.weight is None else times * rows.weight
        )
        data = measure(training, len(classes), options.fit_intercept)
        folds.append(Fold(data, partial(scorer, positions(test))))
    return folds


def lazy_folds(options: _Options, rows: Classified, groups: ArrayLike | None) -> list[Fold]:
    """Only a splitter of the user's needs y in this process."""
    from clearfit.cluster.targets import ListedFolds, StratifiedFolds, fold_of

    classes = rows.classes

    def by_outputs(test: Design, model: np.ndarray) -> float:
        blocks = test.map_rows(_counted_scores, model)
        scores, y, weight = map(np.concatenate, zip(*blocks, strict=True))
        scorer = scorer_for(options.scoring, classes)
        return score_outputs(
            scorer, classes, scores, classes[y], weight if any(weight != 1) else None
        )

    def scorer(test: Design) -> Score:
        return partial(_negative_log_loss if options.scoring in _BY_LOG_LOSS else by_outputs, test)

    folds: StratifiedFolds | ListedFolds
    if _is_count(options.cv, groups):
        count = int(options.cv or 5)  # type: ignore[arg-type]
        folds = StratifiedFolds(rows.tallies, classes, count)
    else:
        splits = check_splits(options.cv, rows.plain, rows.plain, (), groups)
        count, folds = len(splits), ListedFolds(splits)
    return [
        Fold(
            measure(
                fold_of(rows.weighted, folds, fold, False), len(classes), options.fit_intercept
            ),
            partial(scorer, fold_of(rows.plain, folds, fold, True)),
        )
        for fold in range(count)
    ]


def _counted_scores(rows: Rows, model: np.ndarray) -> tuple[np.ndarray, ...]:
    assert rows.weight is not None
    counted = rows.weight > 0
    return row_scores(rows, model)[counted], rows.y[counted], rows.weight[counted]
