"""Every estimator, on every form of input, beside scikit-learn's of the same name and settings.

A cell is scikit-learn's time over clearfit's, to fit and to predict. An argument picks estimators.
"""

import sys
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import linear_model, neural_network
from sklearn.base import is_classifier
from sklearn.utils import get_tags

import clearfit
from benchmarks.timing import best_time, print_header, print_row

SHAPES = ((100, 9), (60_000, 37))
EPOCHS = {"max_iter": 5, "tol": None, "random_state": 0}
NETWORK = {"hidden_layer_sizes": (50,), "max_iter": 5, "random_state": 0}
ESTIMATORS = [
    ("LinearRegression", {}),
    ("Ridge", {}),
    ("RidgeCV", {"alphas": (0.1, 1, 10)}),
    ("Lasso", {"alpha": 0.01}),
    ("LassoCV", {}),
    ("ElasticNet", {"alpha": 0.01}),
    ("ElasticNetCV", {}),
    ("MultiTaskLasso", {"alpha": 0.01}),
    ("LogisticRegression", {}),
    ("LogisticRegressionCV", {"scoring": "neg_log_loss"}),
    ("SGDRegressor", EPOCHS),
    ("SGDClassifier", EPOCHS),
    ("Perceptron", EPOCHS),
    ("MLPRegressor", NETWORK),
    ("MLPClassifier", NETWORK | {"solver": "sgd"}),
    ("MLPClassifier", NETWORK | {"solver": "lbfgs"}),
]
FORMS = {
    "array": np.asarray,
    "float32": np.float32,
    "Fortran": np.asfortranarray,
    "pandas": pd.DataFrame,
    "Polars": pl.DataFrame,
    "sparse": lambda X: sparse.csr_matrix(X * (abs(X) > 1.6)),
    "weights": np.asarray,
}


def timed(model: Any, X: Any, y: np.ndarray, **weights: np.ndarray) -> tuple[float, float]:
    fit = best_time(partial(model.fit, X, y, **weights), 15, 0.1)[0]
    return fit, best_time(partial(model.predict, X), 15, 0.1)[0]


def ratios(name: str, options: dict[str, Any], form: str, shape: tuple[int, int]) -> str:
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    X[:, 1:] += 0.5 * X[:, :-1]
    Y = X @ rng.normal(size=(shape[1], 2)) / shape[1] ** 0.5 + rng.normal(size=(shape[0], 2)) / 3
    ours = getattr(clearfit, name)(**options)
    theirs = getattr(neural_network if "MLP" in name else linear_model, name)(**options)
    if form == "sparse" and not get_tags(theirs).input_tags.sparse:
        return "–"
    y = Y if name == "MultiTaskLasso" else Y[:, 0] > 0 if is_classifier(ours) else Y[:, 0]
    X = FORMS[form](X)
    weights = {"sample_weight": rng.uniform(0.5, 1.5, len(y))} if form == "weights" else {}
    (fit, predict), (peer_fit, peer_predict) = (
        timed(model, X, y, **weights) for model in (ours, theirs)
    )
    # Five epochs leave a perceptron, or any stochastic fit to 100 rows, largely to chance.
    if name != "Perceptron" and (len(y) > 100 or "max_iter" not in options):
        assert ours.score(X, y) > theirs.score(X, y) - 0.03, f"{name} on {form} is less accurate"
    return f"{peer_fit / fit:.1f}, {peer_predict / predict:.1f}"


def words_table() -> None:
    """Stochastic descent on sparse rows of 60 words each, drawn by Zipf's law."""
    rng, (n, p) = np.random.default_rng(0), (10_000, 150_000)
    words = (p ** rng.random(60 * n)).astype(np.int32) - 1
    X = sparse.csr_matrix((np.full(60 * n, 0.1), (np.arange(n).repeat(60), words)), (n, p))
    y = X @ rng.normal(size=p)
    print_header(f"{n:,} × {p:,} words: fit, predict", ["estimator", "five epochs"])
    for name, target in [("SGDRegressor", y), ("SGDClassifier", y > np.median(y))]:
        (fit, predict), (peer_fit, peer_predict) = (
            timed(getattr(library, name)(**EPOCHS), X, target)
            for library in (clearfit, linear_model)
        )
        print_row([name, f"{peer_fit / fit:.1f}, {peer_predict / predict:.1f}"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for shape in SHAPES:
        print_header(f"{shape[0]:,} × {shape[1]}: fit, predict", ["estimator", *FORMS])
        for name, options in ESTIMATORS:
            if all(word in name for word in sys.argv[1:]):
                label = f"{name} {options.get('solver', '')}".strip()
                print_row([label, *(ratios(name, options, form, shape) for form in FORMS)])
    if all(word in "SGD words" for word in sys.argv[1:]):
        words_table()
