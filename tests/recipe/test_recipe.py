import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor

import clearfit
from clearfit.learners.ensemble.predictor import NetworkInputs


@given(st.integers(1, 40), st.integers(0, 40))
def test_inputs_follow_their_formula(columns, ramps):
    rng = np.random.default_rng(columns)
    X, (centre, scale) = rng.normal(0, 5, (7, columns)), rng.uniform(0.5, 2, (2, columns))
    source, (start, slope) = rng.integers(columns, size=ramps), rng.uniform(0.1, 1, (2, ramps))
    X[0, 0] = 1e30
    z = (X - centre) * scale
    expected = np.hstack([z / np.hypot(1, z / 3), np.clip((z[:, source] - start) * slope, 0, 1)])
    found = NetworkInputs(centre, scale, source, start, slope).transform(X)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_ramp_must_belong_to_a_column():
    with pytest.raises(ValueError, match="ramps"):
        NetworkInputs(np.zeros(2), np.ones(2), np.array([2]), np.zeros(1), np.ones(1))


def test_it_beats_gradient_boosting_on_a_smooth_table_and_repeats_itself():
    X, y = make_friedman1(1500, noise=1.0, random_state=0)
    table = pl.DataFrame(X).with_columns(y=y)
    first, again = (
        clearfit.fit(table[:1000], "y", model="mlp").predict(table[1000:]) for _ in "ab"
    )
    trees = HistGradientBoostingRegressor().fit(X[:1000], y[:1000]).predict(X[1000:])
    assert np.std(first - y[1000:]) < 0.85 * np.std(trees - y[1000:])
    np.testing.assert_array_equal(first, again)


def test_a_linear_model_that_was_tuned_on_a_sample_is_not_beaten_for_that(monkeypatch):
    monkeypatch.setattr("clearfit.learners.linear.tuning._MOST_TUNING_CELLS", 1)
    monkeypatch.setattr("clearfit.learners.linear.tuning._TUNING_ROWS_PER_FEATURE", 12)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 20))
    table = pl.DataFrame(X).with_columns(y=X.sum(axis=1) / 4 + rng.normal(size=len(X)))
    assert clearfit.fit(table, "y").summary_["model"] != "mlp"
