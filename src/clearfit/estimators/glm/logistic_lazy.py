"""The folds of `LogisticRegressionCV` for Dask collections."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from clearfit.cluster.targets import ListedFolds, StratifiedFolds, fold_of
from clearfit.estimators.lazy import Classified
from clearfit.estimators.linear.squares_base import check_splits
from clearfit.kernels.linear.predict import predict_rows
from clearfit.solvers.design import Design, Rows
from clearfit.solvers.glm.selection import Score


def lazy_folds(rows: Classified, cv: Any, groups: Any) -> list[tuple[Design, Design]]:
    """Each fold's training and test rows. Only a splitter of the user's needs y in this process."""
    folds: Any
    if groups is None and (cv is None or isinstance(cv, (int, np.integer))):
        count = int(cv or 5)
        folds = StratifiedFolds(rows.tallies, rows.classes, count)
    else:
        no_X, codes, _, _ = rows.plain.gather(np.zeros(0, np.intp))
        splits = check_splits(
            cv,
            rows.plain,
            no_X,
            rows.classes[codes],
            None if groups is None else np.asarray(groups),
        )
        count, folds = len(splits), ListedFolds(splits)
    return [
        (fold_of(rows.weighted, folds, fold, False), fold_of(rows.plain, folds, fold, True))
        for fold in range(count)
    ]


def score_by_outputs(test: Design, scorer_of: Callable[[Rows], Score]) -> Score:
    """Scores a model as the identity applied to its raw scores, so that only those are gathered."""
    return partial(_score, test, scorer_of)


def _score(
    test: Design, scorer_of: Callable[[Rows], Score], coef: np.ndarray, intercept: np.ndarray
) -> float:
    blocks = test.map_rows(_raw_scores, coef, intercept)
    scores, y, weight = map(np.concatenate, zip(*blocks, strict=True))
    score = scorer_of(Rows(scores, y, weight if np.any(weight != 1) else None))
    return score(np.eye(len(coef)), 0 * intercept)


def _raw_scores(rows: Rows, coef: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, ...]:
    assert rows.weight is not None
    counted = rows.weight > 0
    return predict_rows(rows.X, coef, intercept)[0][counted], rows.y[counted], rows.weight[counted]
