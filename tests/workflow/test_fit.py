import json
import shlex
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn import linear_model, metrics

import clearfit
from clearfit import InputError
from clearfit.workflow.options import FitKeywords, Options

REGRESSORS = ["auto", "linear", "ridge", "lasso", "elastic-net", "sgd", "mlp"]
CLASSIFIERS = [*REGRESSORS, "logistic", "perceptron"]


def houses(rows=300, seed=0, noise=5.0):
    rng = np.random.default_rng(seed)
    area, town = rng.normal(100, 20, rows), rng.integers(3, size=rows)
    age = np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(0, 50, rows))
    price = 2 * area + np.array([0, 40, -25])[town] + noise * rng.normal(size=rows)
    names = np.array(["north", "south", "east"])[town]
    return pl.DataFrame(
        {"id": np.arange(rows), "area": area, "age": age, "town": names, "y": price}
    )


def graded(rows=300, seed=0):
    table = houses(rows, seed, noise=10)
    return table.with_columns(
        y=np.array(["low", "mid", "high"])[np.digitize(table["y"], [180, 230])]
    )


@pytest.mark.parametrize("model", REGRESSORS)
def test_each_regressor_learns_and_its_score_is_that_of_the_saved_model(model, tmp_path):
    test = houses(seed=1)
    summary = clearfit.fit(houses(), "y", model=model, test=test, out=tmp_path).summary_
    predictions = clearfit.load(tmp_path / "model.clearfit").predict(test)
    assert summary["test"]["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(test["y"], predictions)
    )
    assert summary["test"]["rmse"] < 8 < 40 < summary["baseline"]["rmse"]
    assert (summary["numeric"], summary["categorical"]) == (["area", "age"], ["town"])
    assert (list(summary["dropped"]), summary["train_rows"]) == (["id"], 300)
    json.dumps(summary, allow_nan=False)


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_each_classifier_learns_and_its_score_is_that_of_the_saved_model(model, tmp_path):
    test = graded(seed=1)
    summary = clearfit.fit(graded(), "y", model=model, test=test, out=tmp_path).summary_
    saved = clearfit.load(tmp_path / "model.clearfit")
    assert saved.classes_.tolist() == ["high", "low", "mid"]
    loss = metrics.log_loss(test["y"], saved.predict_proba(test))
    assert summary["test"]["log_loss"] == pytest.approx(loss)
    assert summary["test"]["accuracy"] == np.mean(saved.predict(test) == test["y"].to_numpy())
    assert loss < 0.75 * summary["baseline"]["log_loss"]
    assert saved.evaluate(test)["recall"] == summary["recall"]


def test_the_ridge_model_is_scikit_learns_at_the_chosen_penalty():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 60))
    y = X @ rng.normal(scale=0.15, size=60) + rng.normal(size=100)
    table = pl.DataFrame(X).with_columns(y=y)
    model = clearfit.fit(table, "y", model="ridge", test=table)
    alpha, standard = model.choice.settings["alpha"], (X - X.mean(axis=0)) / X.std(axis=0)
    # The best penalty is the ratio of the variances of the noise and of the weights: 44.
    assert 10 < alpha < 200
    expected = linear_model.Ridge(alpha).fit(standard, y).predict(standard)
    assert model.predict(table) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("model", ["ridge", "lasso"])
def test_a_signal_between_nearly_equal_columns_is_found(model):
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 500))
    table = pl.DataFrame({"a": a, "near_a": a + 1e-3 * b, "c": c, "y": b + c + 0.1 * noise})
    assert clearfit.fit(table, "y", model=model).summary_["test"]["rmse"] < 0.13


def test_linear_picks_the_lasso_for_a_sparse_truth_and_auto_the_network_for_a_curved_one():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(600, 60)), 0.3 * rng.normal(size=600)
    sparse = pl.DataFrame(X).with_columns(y=X[:, 0] + noise)[:120]
    assert clearfit.fit(sparse, "y", model="linear").summary_["model"] in ("lasso", "elastic-net")
    curved = pl.DataFrame(X[:, :2]).with_columns(y=2 * X[:, 0] * X[:, 1] + noise)
    assert clearfit.fit(curved, "y").summary_["model"] == "mlp"
    assert clearfit.fit(curved, "y", model="ridge", degree=2).summary_["test"]["rmse"] < 0.36


@pytest.mark.parametrize("model", ["auto", "lasso"])
def test_test_rows_choose_nothing(model):
    train, other = houses(), houses(seed=2).with_columns(pl.col("y", "area") * -7)
    first, second = (clearfit.fit(train, "y", model=model, test=t) for t in (houses(seed=1), other))
    assert np.array_equal(first.predict(train), second.predict(train))


@pytest.mark.parametrize("model", ["ridge", "lasso", "elastic-net"])
def test_the_targets_unit_changes_nothing(model):
    table = houses()
    plain = clearfit.fit(table, "y", model=model).predict(table)
    scaled = clearfit.fit(table.with_columns(pl.col("y") * 1e6), "y", model=model).predict(table)
    assert scaled / 1e6 == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize(("rows", "log_target"), [(150, False), (3000, False), (3000, True)])
def test_intervals_cover_new_rows(rows, log_target):
    def draw(rows, seed):
        x, error = np.random.default_rng(seed).standard_t(4, size=(2, rows))
        return pl.DataFrame({"x": x, "y": np.exp((x + error) / 3) if log_target else x + error})

    new, covered = draw(5000, seed=99), []
    for seed in range(5):
        model = clearfit.fit(draw(rows, seed), "y", model="ridge", log_target=log_target)
        lower, upper = model.predict_interval(new, 0.9).T
        covered.append(np.mean((lower <= new["y"].to_numpy()) & (new["y"].to_numpy() <= upper)))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)


def test_a_log_target_is_scored_and_predicted_in_its_own_units():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    table = pl.DataFrame({"x": x, "y": np.exp(3 + x + 0.05 * noise)})
    model = clearfit.fit(table, "y", model="ridge", log_target=True, test=table)
    assert model.predict(table) == pytest.approx(np.exp(3 + x), rel=0.02)
    mae = metrics.mean_absolute_error(table["y"], model.predict(table))
    assert model.summary_["test"]["mae"] == pytest.approx(mae)


def test_rows_with_no_target_are_counted_and_frames_and_files_agree(tmp_path):
    table = houses().with_columns(y=pl.when(pl.col("id") >= 7).then("y"))
    table.write_csv(tmp_path / "houses.csv")
    sources = [table, pd.DataFrame(table.to_dict()), tmp_path / "houses.csv"]
    models = [clearfit.fit(source, target="Y", model="ridge") for source in sources]
    for model, source in zip(models, sources, strict=True):
        assert (model.summary_["rows"], model.summary_["rows_without_target"]) == (300, 7)
        assert "no target: 7" in repr(model)
        assert model.predict(source) == pytest.approx(models[0].predict(table))


@pytest.mark.parametrize("model", ["auto", "perceptron"])
def test_a_tiny_table_with_a_lone_class_fits(model):
    table = pl.DataFrame(
        {"x": [0.1, 0.5, 0.3, 0.2, 2.1, 2.7, 2.2, 2.5, 9.0], "y": list("aaaabbbbc")}
    )
    probabilities = clearfit.fit(table, "y", model=model).predict_proba(table)
    assert probabilities.shape == (9, 3)
    assert probabilities.sum(axis=1) == pytest.approx(1)


CELLS = [
    st.floats(-1e9, 1e9, width=32),
    st.integers(0, 3),
    st.sampled_from(["a", "b", "c"]),
    st.dates(date(2020, 1, 1), date(2020, 1, 9)),
]


@st.composite
def odd_tables(draw):
    rows = draw(st.integers(5, 30))
    kinds = {name: draw(st.sampled_from(CELLS[: 3 if name == "y" else 4])) for name in "aby"}
    columns = {
        name: st.lists(kind | st.none() if name == "a" else kind, min_size=rows, max_size=rows)
        for name, kind in kinds.items()
    }
    return pl.DataFrame(draw(st.fixed_dictionaries(columns)))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(phases=[Phase.generate])  # Shrinking a failure would take minutes of fits.
@given(
    odd_tables(),
    st.sampled_from(CLASSIFIERS),
    st.sampled_from([{}, {}, {"time": "b"}, {"group": "b"}]),
)
def test_any_small_table_gives_a_usable_model_or_a_clear_error(
    tmp_path_factory, table, model, split
):
    out = tmp_path_factory.getbasetemp() / "odd"
    try:
        summary = clearfit.fit(table, "y", model=model, out=out, **split).summary_
    except InputError:
        return
    json.dumps(summary, allow_nan=False)
    assert len(clearfit.load(out / "model.clearfit").predict(table)) == table.height


def test_the_summary_gives_the_command_that_repeats_the_fit():
    options = {"model": "lasso", "drop": "the id", "seed": 3, "log_target": True, "decimal": "."}
    summary = clearfit.fit(houses().rename({"id": "the id"}), "y", **options).summary_
    assert shlex.split(summary["command"])[3:] == [
        *("--target", "y", "--model", "lasso", "--drop", "the id", "--log-target"),
        *("--seed", "3", "--decimal", "."),
    ]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (houses(), {"model": "rige"}, "Did you mean 'ridge'"),
        (houses(), {"model": "logistic"}, "predicts classes"),
        (houses(), {"test_size": 20}, "--test-size"),
        (houses(), {"degree": 0}, "--degree"),
        (houses(), {"seed": -1}, "--seed"),
        (houses(), {"group": "twon"}, "town"),
        (houses(), {"time": "y"}, "is the target"),
        (houses(), {"test": houses().drop("area")}, "area"),
        (houses().with_columns(-pl.col("y")), {"log_target": True}, "zero or more"),
        (graded(), {"log_target": True}, "for regression"),
        (houses(4), {}, "at least 5"),
        (houses().select("y"), {}, "no column besides"),
    ],
)
def test_a_mistake_is_named(table, options, message):
    with pytest.raises(InputError, match=message):
        clearfit.fit(table, "y", **options)


def test_an_unknown_keyword_is_refused():
    with pytest.raises(TypeError, match="Did you mean 'test_size'"):
        clearfit.fit(houses(), "y", testsize=0.3)


def test_a_test_file_is_checked_against_the_training_rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 80))
    rows = pl.DataFrame({"x": x, "town": ["a", "b"] * 40, "y": x + noise > 0})
    model = clearfit.fit(rows[:60], "y", model="logistic", test=rows[50:])
    assert "10 of 30 rows repeat a training row" in model.summary_["notes"][-1]
    assert model.evaluate(rows[50:].cast({"y": int}))["test"] == model.summary_["test"]
    with pytest.raises(InputError, match="none of the model's classes"):
        model.evaluate(rows.with_columns(y="town"))


@pytest.mark.filterwarnings("ignore::clearfit.DriftWarning")
def test_one_slip_that_ruins_the_scores_is_pointed_out():
    x, noise = np.random.default_rng(0).normal(size=(2, 80))
    model = clearfit.fit({"x": x, "y": x + noise}, "y", model="ridge")
    assert not model.evaluate({"x": x, "y": x + noise})["notes"]
    assert "One test row" in model.evaluate({"x": [1e6, *x[1:]], "y": x + noise})["notes"][0]


@pytest.mark.filterwarnings("ignore::clearfit.DriftWarning")
def test_the_saved_model_learns_from_the_test_rows_after_they_are_scored():
    table = graded().with_columns(t=pl.col("id") / 7)
    late = pl.when(pl.col("id") >= 280)
    table = table.with_columns(
        town=late.then(pl.lit("new")).otherwise("town"), y=late.then(pl.lit("top")).otherwise("y")
    )
    saved, scored = (
        clearfit.fit(table, "y", model="logistic", time="t", refit=refit) for refit in (True, False)
    )
    assert saved.summary_["test"] == scored.summary_["test"]
    assert (saved.summary_["fitted_rows"], scored.summary_["fitted_rows"]) == (300, 240)
    assert "before the test rows joined" in repr(saved)
    assert "no training row has, all counted as wrong: 20" in repr(saved)
    assert "top" not in scored.classes_
    assert set(saved.predict(table[280:])) == {"top"}


def test_free_text_is_found_or_named():
    rng = np.random.default_rng(0)
    words = rng.choice([f"word{letter}" for letter in "abcdefghijklmnop"], (400, 5))
    y = (words == "worda").sum(axis=1) + 0.1 * rng.normal(size=400)
    table = pl.DataFrame({"review": [" ".join(row) for row in words], "tag": words[:, 0], "y": y})
    assert clearfit.fit(table, "y", model="ridge").summary_["text"] == ["review"]
    named = clearfit.fit(table, "y", model="ridge", text="Tag").summary_
    assert (named["text"], named["test"]["r2"] > 0.8) == (["review", "tag"], True)


@pytest.mark.parametrize(("rows", "skewed"), [(30, False), (1000, True)])
def test_the_true_error_lies_within_two_standard_errors(rows, skewed):
    def draw(rows, seed):
        x, noise = np.random.default_rng(seed).normal(size=(2, rows))
        return pl.DataFrame({"x": x, "y": np.exp(0.5 * x + noise) if skewed else x + noise})

    new, covered = draw(100_000, seed=999), []
    for seed in range(30):
        model = clearfit.fit(draw(rows, seed), "y", model="ridge", refit=False)
        true = metrics.root_mean_squared_error(new["y"], model.predict(new))
        summary = model.summary_
        covered.append(abs(summary["test"]["rmse"] - true) <= 2 * summary["uncertainty"]["rmse"])
    assert sum(covered) >= 27


def test_the_typed_keywords_are_the_options():
    assert FitKeywords.__optional_keys__ - {"no_header"} == {
        *vars(Options()),
        *vars(Options().reading),
    } - {"reading"}
