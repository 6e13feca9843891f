"""The peers of the default table model. Each learns from a case's training rows, on one thread,
and returns its outputs for the test rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.public_tables import Case

_ENOUGH_VALIDATION_ROWS = 2_000


def _columns(case: Case) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The training rows above the test rows, and which columns are numbers and categories."""
    frame = pd.concat([case.X, case.X_test], ignore_index=True)
    numbers = [c for c in frame.select_dtypes(["number", "bool"]) if c not in case.listing.codes]
    words = [c for c in frame if c not in numbers]
    frame[numbers] = frame[numbers].astype(float).replace([np.inf, -np.inf], np.nan)
    frame[words] = frame[words].astype(object).fillna("").astype(str)
    return frame, numbers, [c for c in words if c not in case.listing.text]


def _encoded(transformer: Any, columns: Any, training_rows: int) -> Any:
    return sparse.csr_matrix(transformer.fit(columns[:training_rows]).transform(columns))


def _folds(case: Case) -> list[tuple[np.ndarray, np.ndarray]]:
    kind = StratifiedKFold if case.listing.classifies else KFold
    return list(kind(5, shuffle=True, random_state=0).split(case.X, case.y))


def _outputs(case: Case, model: Any, X: Any) -> np.ndarray:
    return model.predict_proba(X) if case.listing.classifies else model.predict(X)


def sparse_linear(case: Case) -> np.ndarray:
    """Ridge or logistic regression on one-hot and TF-IDF features, with a validated penalty."""
    (frame, numbers, categories), rows, y = _columns(case), len(case.y), case.y.to_numpy()
    tf_idf = make_union(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2, sublinear_tf=True),
    )
    scaler = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    steps = [(scaler, numbers), (OneHotEncoder(handle_unknown="ignore"), categories)]
    steps += [(tf_idf, column) for column in case.listing.text]
    X = sparse.hstack([_encoded(s, frame[names], rows) for s, names in steps if names], "csr")
    X = X.toarray() if X.nnz > np.prod(X.shape) / 4 else X
    folds = _folds(case)[: -(-5 * _ENOUGH_VALIDATION_ROWS // rows)]
    classifies = case.listing.classifies
    loss = log_loss if classifies else mean_squared_error

    def fitted(penalty: float, fit: np.ndarray) -> Any:
        model = LogisticRegression(C=1 / penalty, max_iter=500) if classifies else Ridge(penalty)
        return model.fit(X[fit], y[fit])

    best = (np.inf, 0.0)
    for penalty in np.logspace(3, -3, 13):
        mean = np.mean([loss(y[v], _outputs(case, fitted(penalty, f), X[v])) for f, v in folds])
        best = min(best, (mean, penalty))
        if penalty < best[1] / 5:
            break
    return _outputs(case, fitted(best[1], np.arange(rows)), X[rows:])


def lightgbm(case: Case) -> np.ndarray:
    """Rate 0.04, 80% of the rows and 70% of the columns for each tree, stopped early on a fifth of
    the rows and then fitted again on all. Text is given as the TF-IDF of words and pairs."""
    import lightgbm as lgb

    (frame, numbers, categories), rows, y = _columns(case), len(case.y), case.y.to_numpy()
    codes = [pd.factorize(frame[column])[0] for column in categories]
    X = np.column_stack([*codes, frame[numbers].to_numpy()])
    if case.listing.text:
        tf_idf = TfidfVectorizer(ngram_range=(1, 2), min_df=5, sublinear_tf=True)
        X = sparse.hstack(
            [X, *(_encoded(tf_idf, frame[c], rows) for c in case.listing.text)], "csr"
        )
    kind = lgb.LGBMClassifier if case.listing.classifies else lgb.LGBMRegressor
    settings = {"learning_rate": 0.04, "subsample": 0.8, "subsample_freq": 1, "random_state": 0}
    settings |= {"colsample_bytree": 0.7, "n_jobs": 1, "verbose": -1}
    marked = {"categorical_feature": list(range(len(categories)))}
    fit, validation = _folds(case)[0]
    stopped = kind(n_estimators=5_000, **settings).fit(
        X[fit],
        y[fit],
        eval_set=[(X[validation], y[validation])],
        callbacks=[lgb.early_stopping(50, verbose=False)],
        **marked,
    )
    model = kind(n_estimators=stopped.best_iteration_, **settings).fit(X[:rows], y, **marked)
    return _outputs(case, model, X[rows:])


def catboost(case: Case) -> np.ndarray:
    """At its defaults, told which columns are categories and text."""
    import catboost as cb

    (frame, _, categories), rows = _columns(case), len(case.y)
    kind = cb.CatBoostClassifier if case.listing.classifies else cb.CatBoostRegressor
    model = kind(random_seed=0, thread_count=1, verbose=False, allow_writing_files=False)
    model.fit(frame[:rows], case.y, cat_features=categories, text_features=case.listing.text)
    return _outputs(case, model, frame[rows:])


PEERS: dict[str, Callable[[Case], np.ndarray]] = {
    "LightGBM": lightgbm,
    "sparse linear": sparse_linear,
    "CatBoost": catboost,
}
