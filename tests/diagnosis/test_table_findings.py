"""A table fit names original columns, and the options in its remedies remove the findings."""

import shlex

import numpy as np
import polars as pl
import pytest

import clearfit

ROWS = 800


@pytest.fixture
def columns():
    rng = np.random.default_rng(0)
    table = {name: rng.normal(size=ROWS) for name in ("area", "age", "noise")}
    table["town"] = rng.choice(["north", "south", "east", "west"], ROWS)
    table["price"] = (
        3 * table["area"] - table["age"] + 2 * (table["town"] == "east") + table["noise"]
    )
    return table


def fitted(columns, model="ridge", target="price", **options):
    frame = pl.DataFrame({name: values for name, values in columns.items() if name != "noise"})
    return clearfit.fit(frame, target=target, model=model, **options)


def values_of(option, remedy):
    """What a shell would pass for this option, were the remedy pasted into it."""
    words = shlex.split(remedy.split(";")[0])
    return [words[at + 1] for at, word in enumerate(words) if word == option]


def test_a_healthy_table_quotes_the_scores_of_the_fit(columns):
    model = fitted(columns)
    assert (model.diagnosis_.case, model.diagnosis_.codes) == ("learning", [])
    assert model.diagnosis_.errors.test == model.summary_["test"]["rmse"]


def test_a_near_leak(columns):
    name = "it's $tax <b>"
    columns[name] = 0.2 * columns["price"] + 0.04 * np.random.default_rng(1).normal(size=ROWS)
    (finding,) = [f for f in fitted(columns).diagnosis_.findings if f.code == "leakage"]
    assert finding.columns == values_of("--drop", finding.remedy) == [name]
    assert fitted(columns, drop=[name]).diagnosis_.codes == []
    assert "leakage" not in fitted(columns, keep=[name]).diagnosis_.codes


def test_collinear_numbers_and_categories(columns):
    columns["area in feet"] = np.round(10.76 * columns["area"], 1)
    columns["town code"] = np.char.add("T", np.char.upper(columns["town"]))
    findings = fitted(columns).diagnosis_.findings
    assert [f.columns for f in findings] == [["town", "town code"], ["area", "area in feet"]]
    drop = [name for finding in findings for name in values_of("--drop", finding.remedy)]
    assert fitted(columns, drop=drop).diagnosis_.codes == []


def test_categories_that_share_their_gaps_are_not_collinear(columns):
    gaps = np.arange(ROWS) % 3 == 0
    columns["town"] = np.where(gaps, "?", columns["town"])
    columns["trade"] = np.where(gaps, "?", np.random.default_rng(1).choice(list("abcd"), ROWS))
    assert fitted(columns).diagnosis_.codes == []


def test_underfitting(columns):
    columns["price"] += 2 * columns["area"] * columns["age"]
    (finding,) = fitted(columns).diagnosis_.findings
    assert finding.code == "underfitting"
    assert finding.remedy == "Fit again with --model mlp, or with --degree 2."
    assert fitted(columns, degree=2).diagnosis_.codes == []
    network = fitted(columns, "mlp").diagnosis_
    assert network.codes == []
    assert network.layers[-1].units == 1
    assert all(layer.gradient_size > 0 for layer in network.layers)


def test_imbalance_names_the_class_and_a_threshold_that_finds_it(columns):
    score = columns.pop("price") + 3 * np.random.default_rng(1).normal(size=ROWS)
    columns["sale"] = np.where(score > np.quantile(score, 0.94), "sold out", "open")
    model = fitted(columns, "logistic", "sale")
    (finding,) = model.diagnosis_.findings
    assert values_of("--positive", finding.remedy) == ["sold out"]
    threshold = float(values_of("--threshold", finding.remedy)[0])
    chances = model.predict_proba(pl.DataFrame(columns))[:, list(model.classes_).index("sold out")]
    assert np.mean(chances[columns["sale"] == "sold out"] >= threshold) > 0.7


def test_a_test_file_that_repeats_the_training_file(columns):
    diagnosis = fitted(columns, test=pl.DataFrame(columns).head(200)).diagnosis_
    assert diagnosis.codes == ["suspicious_split"]
    assert "--test" in diagnosis.findings[0].remedy


def test_later_rows_may_be_harder(columns):
    columns["day"] = np.arange(ROWS) // 2
    columns["price"] += 3 * columns["noise"] * (columns["day"] > 0.4 * ROWS)
    assert "suspicious_split" not in fitted(columns, time="day").diagnosis_.codes
