"""The records behind the charts, against the predictions of the saved model."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import clearfit
from clearfit.diagnosis.adapter import Adapted
from clearfit.diagnosis.comparison import Curve
from clearfit.report import measured
from clearfit.report.column_charts import effect_chart
from clearfit.report.scales import estimate, plot_scales
from clearfit.report.training_charts import curve_chart

pytestmark = pytest.mark.filterwarnings("ignore::clearfit.DriftWarning")


def effect_of(model, column):
    return next(effect for effect in model.evidence_.effects if effect.column == column)


def page_of(model, folder):
    model.report(folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def cases():
    """Frauds, by a number, one of 40 shops, and a count whose steps go up and down."""
    rng = np.random.default_rng(0)
    x, shop, visits = rng.normal(size=4000), rng.integers(40, size=4000), rng.integers(5, size=4000)
    score = x + np.linspace(-1.5, 1.5, 40)[shop] + np.array([0, -1, 1, 1.5, 0.5])[visits] - 3
    label = np.where(score + rng.logistic(size=4000) > 0, "fraud", "ok")
    return pl.DataFrame({"x": x, "shop": [f"s{at}" for at in shop], "visits": visits, "y": label})


@pytest.fixture(scope="module")
def fraud_model(cases):
    return clearfit.fit(cases[:3000], "y", model="logistic", test=cases[3000:])


def test_effects_are_the_mean_predictions_to_within_their_errors(fraud_model, cases):
    for effect in fraud_model.evidence_.effects:
        assert effect.classes == ["fraud"]
        for at in 0, len(effect.values) // 2, -1:
            value = (effect.levels or effect.values.tolist())[at]
            changed = cases[:3000].with_columns(pl.lit(value).alias(effect.column))
            true = fraud_model.predict_proba(changed)[:, 0].mean()
            assert abs(effect.outputs[at, 0] - true) < min(4 * effect.std_errors[at, 0], 0.03)


def test_of_many_levels_the_extremes_are_shown_with_a_word_on_the_rest(fraud_model):
    terms = fraud_model.coefficients().filter(pl.col("column") == "shop").sort("coefficient")
    effect = effect_of(fraud_model, "shop")
    assert [f"shop={effect.levels[at]}" for at in (-1, 0)] == [terms["term"][0], terms["term"][-1]]
    assert "Of 40 levels" in effect_chart(effect, "y").caption


def test_a_count_has_one_coefficient_for_each_value_and_they_give_its_steps(fraud_model, cases):
    weights = fraud_model.evidence_.coefficients
    by_name = dict(zip(weights.names, weights.values[:, 0], strict=True))
    assert sorted(name for name in by_name if "visits" in name) == [f"visits={k}" for k in range(5)]
    rows = cases.head(20)
    by_hand = [
        weights.intercepts[0]
        + by_name["x"] * x
        + by_name[f"shop={shop}"]
        + by_name[f"visits={visits}"]
        for x, shop, visits, _ in rows.iter_rows()
    ]
    chances = fraud_model.predict_proba(rows)
    np.testing.assert_allclose(by_hand, np.log(chances[:, 0] / chances[:, 1]), atol=1e-5)
    assert weights.unit == "the log-odds that y is fraud"


def test_thresholds_agree_with_scikit_learn(fraud_model, cases, tmp_path):
    cuts, actual = fraud_model.evidence_.thresholds, cases["y"][3000:] == "fraud"
    chances = fraud_model.predict_proba(cases[3000:])[:, 0]
    for at, threshold in enumerate(cuts.thresholds):
        flagged = chances >= threshold
        assert cuts.flagged[at] == pytest.approx(flagged.mean())
        assert cuts.recall[at] == pytest.approx(metrics.recall_score(actual, flagged))
        assert cuts.precision[at] == pytest.approx(metrics.precision_score(actual, flagged))
    page = page_of(fraud_model, tmp_path)
    assert f"{cuts.recall[0]:.1%}" in page
    assert "is ok" not in page


def test_a_step_in_a_column_that_is_mostly_zero_is_drawn_where_it_is():
    rng = np.random.default_rng(0)
    X = np.c_[
        (rng.random(20_000) < 0.08) * rng.lognormal(8.5, 0.8, 20_000).round(),
        rng.normal(size=20_000),
    ]

    class Step:
        def predict(self, X):
            return (X[:, 0] > 6000) + 0.1 * X[:, 1]

    effect = measured.effect(Adapted(Step()), 0, X)
    drawn = np.interp([0, 4000, 5600, 6400, 15_000], effect.values, effect.outputs[:, 0])
    np.testing.assert_allclose(drawn, [0, 0, 0, 1, 1], atol=0.03)


def test_a_column_that_is_constant_in_the_latest_rows_still_matters():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(10), 60)
    table = pl.DataFrame({"batch": group, "x": rng.normal(size=600), "open": (group % 5 > 1) * 1})
    table = table.with_columns(y=5 * pl.col("open") + pl.col("x") + rng.normal(size=600))
    importance = clearfit.fit(table, "y", model="ridge", time="batch").evidence_.importance
    assert importance.names[0] == "open"


def test_the_few_columns_that_matter_in_a_wide_table_are_found():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 80))
    table = pl.DataFrame(X).with_columns(y=3 * X[:, 70] + 2 * X[:, 5] + rng.normal(size=300))
    importance = clearfit.fit(table, "y", model="ridge").evidence_.importance
    assert (importance.names[:2], importance.columns) == (["column_70", "column_5"], 80)


def test_effects_follow_the_weights_the_exposure_and_the_refitted_model(tmp_path):
    rng = np.random.default_rng(0)
    years, weight, x = rng.uniform(0.5, 3, 500), rng.uniform(1, 9, 500), rng.normal(size=500)
    area = rng.choice(["town", "country"], 500)
    claims = rng.poisson(years * np.exp(0.5 * x + (area == "town")))
    table = pl.DataFrame({"x": x, "area": area, "years": years, "w": weight, "claims": claims})
    model = clearfit.fit(
        table, "claims", model="ridge", exposure="years", weight="w", loss="poisson"
    )
    effect = effect_of(model, "area")
    changed = (table.with_columns(area=pl.lit(level)) for level in effect.levels)
    means = [np.average(model.predict(rows), weights=weight) for rows in changed]
    np.testing.assert_allclose(effect.outputs[:, 0], means, rtol=1e-6)
    assert (model.evidence_.importance.metric, model.evidence_.importance.columns) == (
        "deviance",
        2,
    )
    page = page_of(model, tmp_path)
    for text in "Deviance", "logarithm of claims per unit of years", "weighted by w":
        assert text in page


def test_the_words_that_matter_are_named_and_a_word_of_one_row_never_is(tmp_path):
    rng = np.random.default_rng(0)
    words = rng.choice([f"word{i}" for i in range(200)] + ["superb", "dreadful"] * 9, (600, 10))
    y = (
        (words == "superb").sum(axis=1)
        - (words == "dreadful").sum(axis=1)
        + 0.2 * rng.normal(size=600)
    )
    texts = [" ".join(row) for row in words]
    texts[0], y[0] = "zanzibar " * 5, 9
    model = clearfit.fit(pl.DataFrame({"review": texts, "y": y}), "y", model="ridge")
    (found,) = model.evidence_.words
    assert (found.words[0], found.words[-1]) == ("superb", "dreadful")
    assert found.shares[0] == pytest.approx(np.mean(["superb" in text for text in texts]))
    page = page_of(model, tmp_path)
    assert "Words that matter in review" in page
    assert "zanzibar" not in page


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (223_538.1, 560, "224,000 ± 2,000"),
        (-0.12345, 0.002, "−0.123 ± 0.004"),
        (223_538.1, 0, "223,538"),
    ],
)
def test_an_estimate_shows_no_digit_beyond_its_error(value, error, text):
    assert estimate(value, error) == text


@pytest.mark.parametrize(("last", "verdict"), [(1.0, "probably help:"), (1.199, "help little")])
def test_one_wild_fit_does_not_flatten_a_curve(last, verdict):
    validation = np.array(
        [[3, 90, 9000], [1.5, 1.6, 1.7], [1.1, 1.2, 1.3], last + np.array([-0.1, 0, 0.1])]
    )
    train = np.full((4, 3), 0.8)
    chart = curve_chart(
        Curve("rows", "rows", "ridge", "RMSE", 10 ** np.arange(1, 5), train, validation, 2.0, True)
    )
    scale = plot_scales(chart)[1]
    assert 0 <= scale.low < 0.8 < 1.7 < scale.high < 3
    assert verdict in chart.caption
    assert chart.marks[0].label == "best: 10,000"
