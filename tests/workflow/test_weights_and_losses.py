import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import clearfit
from clearfit import InputError


def policies(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    x, years, town = rng.normal(size=rows), rng.uniform(0.1, 4, rows), rng.integers(3, size=rows)
    rate = np.exp(0.8 * x + 0.4 * town - 1)
    return pl.DataFrame(
        {
            "x": x,
            "town": np.array(list("abc"))[town],
            "years": years,
            "y": rng.poisson(years * rate),
        }
    ), rate


def two_populations(rows=1200, classes=False):
    """Rows of weight 1 follow −x, and those of weight 50 follow +x."""
    rng = np.random.default_rng(0)
    x, heavy = rng.normal(size=rows), rng.random(rows) < 0.3
    y = np.where(heavy, x, -x) + 0.3 * rng.normal(size=rows)
    return pl.DataFrame({"x": x, "w": np.where(heavy, 50.0, 1.0), "y": y > 0 if classes else y})


@pytest.mark.parametrize("model", ["ridge", "lasso", "sgd", "mlp"])
def test_weights_shape_the_fit_and_the_scores(model):
    table = two_populations()
    fitted = clearfit.fit(table[:900], "y", model=model, weight="w", test=table[900:])
    assert fitted.predict({"x": [1.0]})[0] == pytest.approx(0.91, abs=0.15)
    test = table[900:]
    rmse = metrics.root_mean_squared_error(test["y"], fitted.predict(test), sample_weight=test["w"])
    assert fitted.summary_["test"]["rmse"] == pytest.approx(rmse)
    assert fitted.evaluate(test)["test"]["rmse"] == pytest.approx(rmse)
    assert fitted.summary_["numeric"] == ["x"]


def test_the_scale_of_the_weights_changes_nothing_and_zero_leaves_a_row_out():
    table = two_populations(classes=True)
    junk = table[:100].with_columns(w=0.0, x=1e6)
    tables = table, pl.concat([table, junk]).with_columns(pl.col("w") * 1e6)
    plain, scaled = (clearfit.fit(t, "y", model="logistic", weight="w") for t in tables)
    assert scaled.predict_proba(table) == pytest.approx(plain.predict_proba(table), abs=1e-6)
    assert scaled.summary_["uncertainty"] == pytest.approx(plain.summary_["uncertainty"], rel=1e-4)
    assert "weight or exposure of 0: 100" in repr(scaled)
    assert plain.predict({"x": [1.0]})[0]


def test_rows_without_the_weights_are_scored_as_equals():
    table = two_populations()
    model = clearfit.fit(table, "y", model="ridge", weight="w")
    record = model.evaluate(table.drop("w"))
    assert record["test"]["mae"] == pytest.approx(np.abs(table["y"] - model.predict(table)).mean())
    assert "no column 'w'" in record["notes"][0]
    tested = clearfit.fit(table, "y", model="ridge", weight="w", test=table.drop("w")).summary_
    assert tested["test"]["mae"] == pytest.approx(record["test"]["mae"], rel=0.02)
    assert "no column 'w'" in " ".join(tested["notes"])


@pytest.mark.parametrize(
    ("model", "loss"),
    [("linear", "auto"), ("auto", "auto"), ("ridge", "tweedie"), ("ridge", "squared")],
)
def test_predictions_follow_the_exposure_and_add_up(model, loss):
    table, rate = policies()
    fitted = clearfit.fit(table, "y", model=model, exposure="years", loss=loss)
    summary, predictions = fitted.summary_, fitted.predict(table)
    assert summary["loss"] == ("poisson" if loss == "auto" else loss)
    assert ("deviance" in summary["test"]) == (loss != "squared")
    assert predictions.min() >= 0
    assert predictions.sum() == pytest.approx(table["y"].sum())
    assert fitted.predict(table.with_columns(pl.col("years") * 3)) == pytest.approx(3 * predictions)
    assert not fitted.predict_interval(table[:2].with_columns(years=0.0)).any()
    if loss != "squared":
        assert np.median(np.abs(predictions / (table["years"] * rate) - 1)) < 0.1
    with pytest.raises(InputError, match="'years' is negative in row 2 "):
        fitted.predict(table[:3].with_columns(years=pl.Series([1, -1, 1])))


@pytest.mark.parametrize(
    ("draw", "loss"),
    [
        (lambda rng, x: 50 + 8 * x + rng.normal(size=len(x)), "squared"),
        (lambda rng, x: rng.poisson(np.exp(0.5 * x)), "poisson"),
        (lambda rng, x: rng.gamma(4, 250 * np.exp(x)), "gamma"),
        (lambda rng, x: rng.gamma(rng.poisson(np.exp(x / 2)) * 2, 99 * np.exp(x / 2)), "tweedie"),
    ],
)
def test_the_loss_that_made_the_target_is_chosen(draw, loss):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    model = clearfit.fit({"x": x, "y": draw(rng, x)}, "y", model="ridge")
    assert (model.task, model.summary_["loss"]) == ("regression", loss)
    assert model.predict({"x": [-7.0]})[0] >= 0


def spoiled(column, value):
    table = policies(60)[0].cast({"y": float}).with_columns(pl.col("y") + 1)
    return table.with_columns(table[column].clone().scatter(41, value))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (spoiled("years", -1), {"weight": "years"}, "--weight 'years' is negative in row 42 "),
        (spoiled("years", None), {"weight": "years"}, "--weight 'years' has no value in row 42 "),
        (spoiled("years", None), {"exposure": "years"}, "'years' has no value in row 42 "),
        (spoiled("years", 0), {"exposure": "years"}, "'years' is 0, though .* in row 42 "),
        (spoiled("x", 0).with_columns(years=0), {"weight": "years"}, "'years' is 0 in every row"),
        (spoiled("x", 0), {"weight": "town"}, "'town' must hold numbers"),
        (spoiled("x", 0), {"weight": "y"}, "is the target"),
        (spoiled("y", -1), {"loss": "poisson"}, "'y' is negative in row 42 "),
        (spoiled("y", 0), {"loss": "gamma"}, "above zero, and 'y' is not in row 42 "),
        (spoiled("x", 0), {"loss": "poisson", "model": "sgd"}, "cannot fit --loss poisson"),
        (spoiled("x", 0), {"loss": "poison"}, "Did you mean 'poisson'"),
        (spoiled("x", 0).with_columns(y="town"), {"loss": "poisson"}, "taken as classes"),
    ],
)
def test_a_bad_weight_exposure_or_target_is_named_with_its_row(table, options, message):
    with pytest.raises(InputError, match=message):
        clearfit.fit(table, "y", **options)


def test_compare_takes_weights_and_exposures():
    weighted = clearfit.compare(two_populations(400), "y", models="ridge", weight="w")
    assert weighted["ridge"].mean < 0.65 * weighted["baseline"].mean
    counts = clearfit.compare(policies(400)[0], "y", models="ridge,decision-tree", exposure="years")
    assert (counts.metric, counts.models[0].name) == ("deviance", "ridge")
    assert "--exposure years" in counts["ridge"].command


def test_a_zero_among_the_test_rows_rules_out_the_gamma_loss():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    y = np.append(rng.gamma(4, 250 * np.exp(x[1:])), 0)
    table = {"x": np.append(x[1:], 0), "order": np.arange(600), "y": y}
    summary = clearfit.fit(table, "y", model="ridge", time="order").summary_
    assert summary["loss"] in ("poisson", "tweedie")
    assert summary["test"]["deviance"] > 0


def test_policies_that_differ_only_in_their_exposure_are_no_copies():
    table = policies()[0].with_columns(pl.col("x").round(1), age=pl.int_range(1500) % 60)
    summary = clearfit.fit(table, "y", model="ridge", exposure="years").summary_
    assert "repeats" not in summary["split_description"]
