import numpy as np
import pandas as pd
import pytest

import clearfit
from clearfit.evaluation.intervals import ErrorSizes


def amounts(rows, seed):
    rng = np.random.default_rng(seed)
    size, noisy = rng.normal(size=rows), rng.random(rows) < 0.5
    mean = np.exp(3 + size)
    y = mean * rng.gamma(np.where(noisy, 4, 100), np.where(noisy, 1 / 4, 1 / 100))
    return pd.DataFrame({"size": size, "shop": np.where(noisy, "noisy", "calm"), "y": y})


@pytest.mark.parametrize("options", [{}, {"loss": "squared"}, {"log_target": True}], ids=str)
def test_intervals_hold_their_share_at_every_size_and_spread(options):
    model = clearfit.fit(amounts(6000, 0), "y", model="ridge", **options)
    new = amounts(10_000, 1)
    bounds, predictions = model.predict_interval(new, 0.9), model.predict(new)
    inside = new.y.between(*bounds.T).to_numpy()
    for fifth in np.array_split(inside[np.argsort(predictions, kind="stable")], 5):
        assert 0.85 < fifth.mean() < 0.95
    assert bounds.min() >= 0
    assert ((bounds[:, 0] <= predictions) & (predictions <= bounds[:, 1])).all()
    if not options.get("loss"):
        assert 0.84 < inside[new.shop == "noisy"].mean() < 0.96


def test_an_interval_keeps_below_a_cap():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    table = pd.DataFrame({"x": x, "y": np.minimum(x + noise, 1.5)})
    assert clearfit.fit(table, "y", model="ridge").predict_interval(table[x < 1], 0.9).max() == 1.5


def test_a_row_far_from_the_training_rows_gets_a_wide_interval():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    model = clearfit.fit(pd.DataFrame({"x": x, "y": 10 * x + noise}), "y", model="ridge")
    with pytest.warns(clearfit.DriftWarning):
        usual, odd = model.predict_interval(pd.DataFrame({"x": [0.0, -500.0]}), 0.9)
    assert np.ptp(usual) < 4
    assert odd[0] < -36
    assert odd[1] > 36


def test_weighted_errors_count_as_repeated_ones():
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=999)
    weights = 1 + 9 * (abs(residuals) > 1)
    found = ErrorSizes.of(residuals, weights=weights).half_width(0.9)
    assert found == pytest.approx(np.quantile(abs(residuals).repeat(weights), 0.9), rel=0.01)
