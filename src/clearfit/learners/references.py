"""Models that a comparison shows for scale: the baseline, and scikit-learn's trees."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from threadpoolctl import ThreadpoolController

from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.progress import Progress
from clearfit.learners.choice import Choice
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Problem, Trained
from clearfit.tables import Blocks

_LEAF_SIZES = (2, 8, 32)
_CELLS_FOR_THREADS = 1_000_000
# Boosting takes time in proportion to trees × features × bins, and grows a tree for each class.
_MOST_TREES, _MOST_LOOKUPS = 600, 300
_SMALLEST = 1e-300


class Reference(NamedTuple):
    """As much of a `Predictor` as a comparison needs."""

    scores: Callable[[Blocks], np.ndarray]
    size: int


def trained_reference(
    name: str, objective: Objective, outputs: Callable[[Blocks], np.ndarray], size: int
) -> Trained:
    """From the function that gives a model's predictions or probabilities."""

    def scores(blocks: Blocks) -> np.ndarray:
        values = outputs(blocks).reshape(len(blocks), -1)
        if objective.name != "squared":
            values = np.log(np.maximum(values, _SMALLEST))
        return values[:, 1:] - values[:, :1] if objective.class_count == 2 else values

    predictor = cast(Predictor, Reference(scores, size))
    return Trained(predictor, Choice(name, name), [], lambda *_: predictor)


def dense_features(blocks: Blocks) -> Callable[[Blocks], np.ndarray]:
    """The map to a dense matrix of the numbers, and of the levels and words that vary most."""
    spreads = blocks.spreads()[blocks.dense.shape[1] :]
    kept = np.sort(np.argsort(-spreads, kind="stable")[:_MOST_LOOKUPS])
    return lambda rows: np.hstack([rows.dense, rows.lookups()[:, kept].toarray()])


def train_baseline(problem: Problem, progress: Progress) -> Trained:
    objective = problem.objective
    baseline = objective.baseline(objective.totals(problem.store.sample.targets))

    def outputs(blocks: Blocks) -> np.ndarray:
        return np.tile(baseline, (len(blocks), 1))

    return trained_reference("baseline", objective, outputs, max(1, objective.class_count - 1))


def train_tree(problem: Problem, progress: Progress) -> Trained:
    """CART, with the least size of a leaf chosen on the first fold."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    objective, (blocks, targets) = problem.objective, problem.examples
    kind = DecisionTreeClassifier if objective.classifies else DecisionTreeRegressor
    matrix = dense_features(blocks)
    X = matrix(blocks)

    def grow(leaf_size: int, rows: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
        known = targets.take(rows)
        tree = kind(min_samples_leaf=leaf_size, random_state=problem.seed)
        nodes = tree.fit(X[rows], known.y, sample_weight=known.weights).tree_
        values = nodes.value[:, 0]
        if objective.name != "squared":
            # Each leaf gets one imagined row with the overall mean. Without it, a single mistake
            # in a pure leaf would have an infinite loss.
            sizes = nodes.n_node_samples[:, None]
            values = (values * sizes + values[0]) / (sizes + 1)
        if objective.classifies:
            values = values @ np.eye(objective.class_count)[tree.classes_]
        values = values if objective.classifies else values[:, 0]
        return lambda new: values[tree.apply(new)], nodes.node_count

    fit, validation = problem.folds[0]

    def validation_loss(leaf_size: int) -> float:
        return objective.mean_loss(targets.take(validation), grow(leaf_size, fit)[0](X[validation]))

    outputs, size = grow(min(_LEAF_SIZES, key=validation_loss), np.arange(len(X)))
    return trained_reference("decision-tree", objective, lambda new: outputs(matrix(new)), size)


def train_boosting(problem: Problem, progress: Progress) -> Trained:
    """Histogram gradient boosting at its defaults, but with a bound on the number of trees."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    objective, (blocks, targets) = problem.objective, problem.examples
    if objective.classifies:
        # Its own early stopping splits by class, which fails on a class with one row.
        stops = "auto" if 1 not in np.bincount(targets.y) else False
        rounds = int(np.clip(_MOST_TREES // objective.score_count, 15, 100))
        model = HistGradientBoostingClassifier(early_stopping=stops, max_iter=rounds)
    else:
        losses = {"squared": "squared_error", "gamma": "gamma"}
        model = HistGradientBoostingRegressor(loss=losses.get(objective.name, "poisson"))
    matrix, openmp = dense_features(blocks), ThreadpoolController().select(user_api="openmp")
    X = matrix(blocks)
    # On a small table its threads gain nothing, and on a busy machine they are many times slower.
    with openmp.limit(limits=1 if X.size < _CELLS_FOR_THREADS else None):
        model.set_params(random_state=problem.seed).fit(X, targets.y, sample_weight=targets.weights)

    def outputs(new: Blocks) -> np.ndarray:
        with openmp.limit(limits=1):
            if not objective.classifies:
                return model.predict(matrix(new))
            return model.predict_proba(matrix(new)) @ np.eye(objective.class_count)[model.classes_]

    size = sum(len(tree.nodes) for trees in model._predictors for tree in trees)
    return trained_reference("gradient-boosting", objective, outputs, size)
