"""Make one small model file of each kind from synthetic rows, with what each one predicts.

The files prove that later releases still open format version 1. Once a release has shipped them,
they are never made again. Run from the repository's root: python -m tests.formats.version_1.make
"""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import clearfit

FOLDER = Path(__file__).parent
REGRESSORS = [
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"),
    *("MultiTaskLasso", "SGDRegressor", "LMSRegressor", "MLPRegressor"),
]
CLASSIFIERS = [
    *("LogisticRegression", "LogisticRegressionCV", "Perceptron", "SGDClassifier", "MLPClassifier")
]
TABLE_MODELS = {
    "table_ridge": {"target": "amount", "model": "ridge", "degree": 2, "log_target": True},
    "table_logistic": {"target": "label", "model": "logistic"},
    "table_mlp": {"target": "label", "model": "mlp", "drop": ["day"]},
}
KINDS = [*REGRESSORS, *CLASSIFIERS, *TABLE_MODELS]
_SMALL = {"hidden_layer_sizes": (4,), "max_iter": 5, "random_state": 0, "alpha": 0.01, "Cs": 3}


def arrays():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3)).round(3)
    y = (X @ [1.0, -2.0, 0.5] + rng.normal(size=60)).round(3)
    return X, y, np.array(["low", "mid", "high"])[np.digitize(y, [-1, 1])]


def table():
    X, y, labels = arrays()
    return pl.DataFrame(
        {
            "a": X[:, 0],
            "b": np.where(np.arange(60) % 9, X[:, 1], np.nan),
            "colour": np.where(X[:, 2] > 0, "red", "blue"),
            "day": np.datetime64("2020-01-01") + np.arange(60) * 37 % 400,
            "amount": np.exp(y / 3).round(3),
            "label": labels,
        }
    )


def fitted(kind):
    if kind in TABLE_MODELS:
        options = TABLE_MODELS[kind]
        other_target = {"amount": "label", "label": "amount"}[options["target"]]
        return clearfit.fit(table().drop(other_target), **options)
    X, y, labels = arrays()
    y = labels if kind in CLASSIFIERS else np.c_[y, -y] if kind == "MultiTaskLasso" else y
    model = getattr(clearfit, kind)()
    model.set_params(**{name: _SMALL[name] for name in _SMALL.keys() & model.get_params()})
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y)


def answers(model, rows):
    """What a model says of some rows, as plain lists."""
    if isinstance(model, clearfit.TableModel):
        more = "predict_interval" if model.task == "regression" else "predict_proba"
        methods, rows = ["predict", more], pl.DataFrame(rows)
    else:
        methods, rows = ["predict", "predict_proba", "decision_function"], np.array(rows)
    return {name: getattr(model, name)(rows).tolist() for name in methods if hasattr(model, name)}


def new_rows(kind):
    if kind not in TABLE_MODELS:
        return [[0.5, -1.0, 2.0], [-1.5, 0.25, 0.0]]
    return {
        "a": [0.5, -1.5],
        "b": [None, 0.25],
        "colour": ["red", "green"],
        "day": ["2020-03-04", "2021-05-06"],
    }


if __name__ == "__main__":
    expected = {}
    for kind in KINDS:
        model = fitted(kind)
        clearfit.save(model, FOLDER / f"{kind}.clearfit")
        expected[kind] = answers(model, new_rows(kind))
    lines = [f"{json.dumps(kind)}: {json.dumps(said)}" for kind, said in expected.items()]
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
