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
# Rows, columns, words in a row, and words in all.
WORDS = (
    (100_000, 50_000, 30, 50_000),
    (10_000, 150_000, 60, 150_000),
    (10_000, 2**20, 60, 100_000),
)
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


def words(n_rows: int, n_columns: int, length: int, vocabulary: int) -> tuple[Any, np.ndarray]:
    """Sparse rows of words drawn by Zipf's law. Where columns outnumber words, these are hashed."""
    rng = np.random.default_rng(0)
    drawn = (vocabulary ** rng.random(length * n_rows)).astype(np.int32) - 1
    drawn = rng.permutation(n_columns)[drawn] if n_columns > vocabulary else drawn
    places = np.arange(n_rows).repeat(length), drawn
    X = sparse.csr_matrix((np.full(len(drawn), 0.1), places), (n_rows, n_columns))
    return X, X @ rng.normal(size=n_columns)


def words_table(shape: tuple[int, int, int, int]) -> None:
    X, y = words(*shape)
    columns = ["estimator", "five epochs: fit, predict", "scores", "defaults", "partial_fit"]
    columns.append("five epochs, both on scikit-learn's schedule")
    print_header("{:,} × {:,}, {} words a row".format(*shape), columns)
    for name in ("SGDRegressor", "SGDClassifier", "Perceptron"):
        target, classes = (y, {}) if "Reg" in name else (y > np.median(y), {"classes": [0, 1]})
        usual = getattr(linear_model, name)().get_params()
        schedule = {key: usual[key] for key in usual.keys() & {"learning_rate"}}
        times, scores = [], []
        for kind in (getattr(clearfit, name), getattr(linear_model, name)):
            short, whole = kind(**EPOCHS), partial(kind(random_state=0).fit, X, target)
            batch = partial(kind(random_state=0).partial_fit, X[:1000], target[:1000], **classes)
            alike = partial(kind(**EPOCHS, **schedule).fit, X, target)
            others = (best_time(job, 15, 0.3)[0] for job in (whole, batch, alike))
            times.append([*timed(short, X, target), *others])
            scores.append(f"{short.score(X, target):.2f}")
        fit, predict, *rest = (f"{ratio:.1f}" for ratio in np.divide(*times[::-1]))
        print_row([name, f"{fit}, {predict}", " / ".join(scores), *rest])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for shape in SHAPES:
        print_header(f"{shape[0]:,} × {shape[1]}: fit, predict", ["estimator", *FORMS])
        for name, options in ESTIMATORS:
            if all(word in name for word in sys.argv[1:]):
                label = f"{name} {options.get('solver', '')}".strip()
                print_row([label, *(ratios(name, options, form, shape) for form in FORMS)])
    if all(word in "SGD words" for word in sys.argv[1:]):
        for shape in WORDS:
            words_table(shape)
