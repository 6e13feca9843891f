"""At most 1 healthy fit in 20 raises any finding."""

import numpy as np
import pytest

import clearfit

REGRESSORS = {"LinearRegression": {}, "Ridge": {}, "LassoCV": {}, "ElasticNet": {"alpha": 0.01}}
CLASSIFIERS = {"LogisticRegression": {}, "SGDClassifier": {"alpha": 0.01, "random_state": 0}}


def healthy_rows(rng, classes=0):
    """A linear law, with a size, a correlation, a noise level and a kind of noise at random."""
    columns = rng.integers(2, 12)
    rows = int(rng.choice([40, 80, 200]) * columns)
    correlation = rng.choice([0, 0.6]) ** np.abs(np.subtract.outer(*[np.arange(columns)] * 2))
    X = rng.normal(size=(rows, columns)) @ np.linalg.cholesky(correlation).T
    X[:, 0] = X[:, 0] > 0.5 if rng.random() < 0.3 else X[:, 0]
    weights = rng.normal(size=(columns, max(classes, 1)))
    noise = rng.choice([0.3, 1, 2])
    if classes:
        return X, (X @ weights + noise * rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return X, X @ weights[:, 0] + noise * rng.standard_t(rng.choice([3, 100]), rows)


@pytest.mark.parametrize("estimators", [REGRESSORS, CLASSIFIERS], ids=["numbers", "classes"])
def test_healthy_linear_fits(library, diagnosed, estimators):
    alarms = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        name, options = list(estimators.items())[seed % len(estimators)]
        X, y = healthy_rows(rng, 0 if estimators is REGRESSORS else rng.choice([2, 2, 3]))
        if codes := diagnosed(getattr(library, name)(**options), X, y).codes:
            alarms.append((seed, name, codes))
    assert len(alarms) <= 2, alarms


def test_healthy_networks(diagnosed):
    alarms = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1200, 4))
        y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.4 * rng.normal(size=1200)
        kind, y = (clearfit.MLPRegressor, y) if seed % 2 else (clearfit.MLPClassifier, y > 0)
        model = kind(
            hidden_layer_sizes=[(64,), (32, 32)][seed % 4 // 2],
            activation=["relu", "tanh", "silu"][seed % 3],
            learning_rate_init=0.01,
            early_stopping=True,
            random_state=seed,
        )
        if codes := diagnosed(model, X, y).codes:
            alarms.append((seed, codes))
    assert len(alarms) <= 1, alarms


def test_noise_in_very_many_columns_is_not_taken_for_a_missed_pattern(diagnosed):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 5000)), rng.normal(size=200)
    assert diagnosed(clearfit.Ridge(1e9), X, y).codes == []
