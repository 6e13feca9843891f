"""The default model on tables whose best answer is known."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor

import clearfit


def rmse(model, rows):
    return float(np.sqrt(np.mean((model.predict(rows) - rows["y"].to_numpy()) ** 2)))


def levels(codes):
    return [f"L{code}" for code in codes]


@pytest.fixture(scope="module")
def smooth():
    X, y = make_friedman1(1300, n_features=7, noise=1.0, random_state=0)
    table = pl.DataFrame(X).with_columns(y=y)
    return table[:800], table[800:], clearfit.fit(table[:800], "y", loss="squared")


def test_it_beats_gradient_boosting_on_a_smooth_table(smooth):
    rows, new, model = smooth
    trees = HistGradientBoostingRegressor().fit(rows.drop("y").to_numpy(), rows["y"])
    assert rmse(model, new) < 0.85 * np.std(
        trees.predict(new.drop("y").to_numpy()) - new["y"].to_numpy()
    )
    assert len(model.predictor.networks) == 8


def test_a_seed_gives_one_model_on_any_number_of_threads(smooth, monkeypatch):
    rows, new, _ = smooth
    predictions = []
    for threads in "12":
        monkeypatch.setenv("CLEARFIT_NUM_THREADS", threads)
        model = clearfit.fit(rows[:60], "y", model="mlp", loss="squared", refit=False)
        predictions.append(model.predict(new))
    np.testing.assert_array_equal(*predictions)


@pytest.mark.filterwarnings("ignore::clearfit.DriftWarning")
def test_an_odd_row_gets_the_answer_of_the_nearest_usual_one(smooth):
    rows, new, model = smooth
    edge, odd = (new.with_columns(column_3=value) for value in (rows["column_3"].max(), 50.0))
    np.testing.assert_allclose(model.predict(odd), model.predict(edge), atol=1e-3)
    assert model.predict(odd).max() <= 1.001 * rows["y"].max()


def test_unused_columns_contribute_little(smooth):
    _, new, model = smooth
    sizes = np.abs(model.explain(new).contributions).mean(axis=0)
    # Column 3 adds 10·x, for x uniform between 0 and 1.
    assert sizes[3] == pytest.approx(2.5, rel=0.15)
    assert sizes[5:].max() < 0.25


def test_many_small_stores_beside_a_curve():
    rng = np.random.default_rng(0)
    store, noise, x = (
        rng.integers(500, size=5000),
        rng.integers(800, size=5000),
        rng.normal(size=5000),
    )
    y = rng.normal(0, 3, 500)[store] + 2 * np.sin(2 * x) + rng.normal(0, 0.5, 5000)
    table = pl.DataFrame({"store": levels(store), "clerk": levels(noise), "x": x, "y": y})
    # The noise is 0.5. Effects that took the curve for noise as well would make it over 0.7.
    assert rmse(clearfit.fit(table[:4000], "y"), table[4000:]) < 0.64


@pytest.mark.parametrize("count", [4, 40])
def test_levels_alone_that_interact(count):
    rng = np.random.default_rng(0)
    a, b = rng.integers(count, size=1200), rng.integers(4, size=1200)
    table = pl.DataFrame(
        {"a": levels(a), "b": levels(b), "y": (a + b) % 2 + rng.normal(0, 0.3, 1200)}
    )
    # No sum of effects does better than 0.58.
    assert rmse(clearfit.fit(table[:900], "y"), table[900:]) < 0.35


def test_words_whose_effect_depends_on_a_number():
    rng = np.random.default_rng(0)
    words = np.array([a + b + c for a in "bdfgk" for b in ("an", "el", "or") for c in "stuv"])
    picks, size = rng.integers(60, size=(1500, 8)), rng.uniform(0, 2, 1500)
    y = size * rng.normal(size=60)[picks].sum(axis=1) + rng.normal(0, 0.3, 1500)
    table = pl.DataFrame({"review": [" ".join(words[row]) for row in picks], "size": size, "y": y})
    blend, ridge = (clearfit.fit(table[:1100], "y", model=name) for name in ("auto", "ridge"))
    assert rmse(blend, table[1100:]) < 0.75 * rmse(ridge, table[1100:])


def test_a_rare_class_with_linear_odds_is_as_well_judged_as_by_logistic_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25_000, 8))
    chance = expit(X[:, :4].sum(axis=1) - 7)
    table = pl.DataFrame(X).with_columns(y=np.where(rng.random(25_000) < chance, "rare", "usual"))

    def loss(name):
        found = clearfit.fit(table[:5000], "y", model=name).predict_proba(table[5000:])
        return -np.mean(
            chance[5000:] * np.log(found[:, 0]) + (1 - chance[5000:]) * np.log(found[:, 1])
        )

    assert loss("auto") < 1.04 * loss("logistic")


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_networks_learn_a_curved_rate_with_weights_and_exposure(loss):
    rng = np.random.default_rng(0)
    x, years, counts = rng.uniform(-2, 2, 5000), rng.uniform(0.5, 2, 5000), rng.random(5000) < 0.7
    mean = 3 * years * np.exp(np.cos(2 * x))
    y = rng.poisson(mean) if loss == "poisson" else mean * rng.gamma(8, 1 / 8, 5000)
    columns = {"x": x, "years": years, "w": np.where(counts, 1, 1e-6), "y": np.where(counts, y, 20)}
    table = pl.DataFrame(columns)
    model = clearfit.fit(table, "y", loss=loss, exposure="years", weight="w", task="regression")
    assert np.abs(np.log(model.predict(table) / mean)).mean() < 0.06


@pytest.mark.filterwarnings("ignore::clearfit.DriftWarning")
@pytest.mark.parametrize(("noise", "expected"), [(0.0, 10.0), (0.02, 10.0), (0.5, 2.1)])
def test_a_line_is_followed_past_the_data_only_if_it_fits_closely(noise, expected):
    rng = np.random.default_rng(0)
    area = rng.random(300)
    table = pl.DataFrame({"area": area, "y": 2 * area + rng.normal(0, noise, 300)})
    model = clearfit.fit(table, "y", loss="squared")
    assert model.predict([{"area": 5.0}])[0] == pytest.approx(expected, abs=0.3)
