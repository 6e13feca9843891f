"""A linear model with conjunctions: features such as "sex is female AND age is above 30"."""

from dataclasses import replace

import numpy as np

import clearfit
from clearfit.evaluation.progress import Progress
from clearfit.learners.linear.fitting import Sample, fit_linear
from clearfit.learners.problem import Examples, Problem, Trained
from clearfit.learners.references import dense_features, trained_reference
from clearfit.tables import Blocks

_MOST_CONDITIONS, _MOST_WEIGHTS, _MOST_CONJUNCTIONS, _LEAST_ROWS = 600, 2500, 300, 5
_PENALTIES = np.logspace(3, -2, 6)


def train_conjunctions(problem: Problem, progress: Progress) -> Trained:
    """Add the pairs of conditions that best explain what a plain linear model gets wrong."""
    objective, (blocks, targets) = problem.objective, problem.examples
    (fit, validation), matrix = problem.folds[0], dense_features(blocks)
    # The pairs are chosen without the validation rows, which must still judge the penalty.
    known, y = matrix(blocks.take(fit)), targets.y[fit]
    y = np.eye(objective.class_count)[y] if objective.classifies else y
    residuals = y - clearfit.Ridge().fit(known, y).predict(known)
    columns, thresholds = _conditions(known)
    most = min(_MOST_CONJUNCTIONS, _MOST_WEIGHTS // residuals[0].size, len(fit) // 10 + 1)
    first, second = _best_pairs(known[:, columns] > thresholds, residuals, most)

    def widened(rows: Blocks) -> Blocks:
        holds = matrix(rows)[:, columns] > thresholds
        return replace(rows, dense=np.hstack([rows.dense, holds[:, first] & holds[:, second]]))

    examples = Examples(widened(blocks), targets)
    sample, held_out = Sample.of(examples.take(fit)), examples.take(validation)
    best, best_penalty, least = None, _PENALTIES[0], np.inf
    for penalty in _PENALTIES:
        tried = fit_linear(objective, sample, penalty, best, rough=True)
        loss = objective.mean_loss(
            held_out.targets, objective.outputs(tried.scores(held_out.blocks))
        )
        if loss > 1.01 * least:
            break
        if loss < least:
            best, best_penalty, least = tried, penalty, loss
    final = fit_linear(objective, Sample.of(examples), best_penalty, best, rough=True)

    def outputs(rows: Blocks) -> np.ndarray:
        return objective.outputs(final.scores(widened(rows)))

    return trained_reference("conjunctions", objective, outputs, final.size)


def _conditions(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each condition's column and threshold: a level is set, or a number is above a quartile."""
    quartiles = np.quantile(X, [0.25, 0.5, 0.75], axis=0, method="lower")
    # A level that most rows have would otherwise have all its quartiles at the top.
    quartiles = np.where(quartiles < X.max(axis=0), quartiles, X.min(axis=0))
    columns, thresholds = np.unique(
        [np.indices(quartiles.shape)[1].ravel(), quartiles.ravel()], axis=1
    )
    columns = columns.astype(int)
    share = np.mean(X[:2000, columns] > thresholds, axis=0)
    even = np.argsort(np.abs(share - 0.5), kind="stable")[:_MOST_CONDITIONS]
    return columns[even], thresholds[even]


def _best_pairs(
    holds: np.ndarray, residuals: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs whose rows have the most residual between them. A condition may pair with itself."""
    holds = holds.astype(np.float32)
    residuals = residuals.reshape(len(holds), -1)
    residuals = (residuals / (np.abs(residuals).max() or 1.0)).astype(np.float32)
    rows = holds.T @ holds
    gain = sum(((holds.T * residual) @ holds) ** 2 for residual in residuals.T)
    gain = np.triu(gain / (rows * (1 - rows / len(holds)) + 1) * (rows >= _LEAST_ROWS))
    first, second = np.unravel_index(np.argsort(-gain, axis=None)[:most], gain.shape)
    useful = gain[first, second] > 0
    return first[useful], second[useful]
