import io
import itertools
import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import clearfit
from clearfit import InputError
from clearfit.cli.main import main

ROWS = 600
rng = np.random.default_rng(0)
debt, age, years = rng.normal(100, 20, ROWS), rng.uniform(20, 70, ROWS), rng.uniform(1, 3, ROWS)
town = rng.choice(["=north", "south"], ROWS)
risk = 0.08 * (debt - 100) + (town == "south")
COLUMNS = pl.DataFrame({"debt": debt, "age": age, "town": town})
STATUS = np.where(rng.logistic(risk) > 2, "bad", "good")
TARGETS = {
    "number": (risk + 0.1 * rng.normal(size=ROWS), {}),
    "floored": (np.maximum(risk, 0), {"loss": "squared"}),
    "rate": (np.maximum(risk, 0) * years, {"loss": "squared", "exposure": "years"}),
    "count": (rng.poisson(years * np.exp(risk / 2)), {"exposure": "years"}),
    "log": (np.exp(risk + 0.1 * rng.normal(size=ROWS)), {"log_target": True}),
    "status": (STATUS, {}),
    "grade": (np.array(list("abc"))[np.digitize(rng.logistic(risk), [-1, 2])], {}),
}


def fitted(name, model="ridge"):
    y, options = TARGETS[name]
    table = COLUMNS.with_columns(y=y, **({"years": years} if "exposure" in options else {}))
    return clearfit.fit(table, "y", model=model, **options), table


@pytest.mark.parametrize(("name", "model"), [*((n, "ridge") for n in TARGETS), ("status", "auto")])
def test_the_base_and_the_contributions_add_up_to_the_score(name, model):
    model, table = fitted(name, model)
    reasons = model.explain(table)
    total = reasons.base + reasons.contributions.sum(axis=1)
    if reasons.scale == "class score":
        odds = np.exp(total)
        assert odds / odds.sum(axis=1, keepdims=True) == pytest.approx(model.predict_proba(table))
    elif reasons.scale == "log odds":
        assert model.positive == "bad"
        assert 1 / (1 + np.exp(-total)) == pytest.approx(model.predict_proba(table)[:, 0])
    else:
        assert reasons.scale == ("log prediction" if name in ("count", "log") else "prediction")
        total = np.exp(total) if name in ("count", "log") else total
        assert total == pytest.approx(model.predict(table), abs=1e-9)
    assert reasons.columns == [column for column in table.columns if column != "y"]
    if name == "count":
        assert reasons.contributions[:, -1] == pytest.approx(np.log(years / years.mean()))


@pytest.mark.filterwarnings("ignore::clearfit.DriftWarning")
@pytest.mark.parametrize(("name", "tolerance"), [("ridge", 1e-6), ("auto", 0.15)])
def test_an_additive_target_gets_the_shapley_values_of_the_predictions(name, tolerance):
    """The networks have learned a sum of curves only roughly, so theirs agree roughly."""
    y = np.abs(debt - 100) / 10 + np.sin(age / 8) + (town == "south") - 5
    model = clearfit.fit(COLUMNS.with_columns(y=y), "y", model=name)
    assert bool(model.predictor.networks) == (name == "auto")
    orders = list(itertools.permutations(COLUMNS.columns))
    for row in COLUMNS[:3].to_dicts():
        shapley = dict.fromkeys(row, 0.0)
        for order in orders:
            known = [{c: pl.lit(row[c]) for c in order[:size]} for size in range(4)]
            worth = [model.predict(COLUMNS.with_columns(**cells)).mean() for cells in known]
            for column, gain in zip(order, np.diff(worth), strict=True):
                shapley[column] += gain / len(orders)
        (found,) = model.explain([row]).contributions
        assert found == pytest.approx(list(shapley.values()), abs=tolerance)


def test_a_linear_models_terms_are_in_the_columns_units():
    model, table = fitted("number")
    terms = dict(model.coefficients().select("term", "coefficient").iter_rows())
    assert terms["debt"] == pytest.approx(0.08, rel=0.01)
    levels = np.array([terms[f"town={name}"] for name in town])
    by_hand = terms["intercept"] + terms["debt"] * debt + terms["age"] * age + levels
    assert by_hand == pytest.approx(model.predict(table))
    shapley = terms["debt"] * (debt - debt.mean())
    assert model.explain(table).contributions[:, 0] == pytest.approx(shapley)
    assert fitted("status")[0].coefficients().filter(term="debt")["coefficient"].item() > 0
    assert fitted("grade")[0].coefficients()["class"].unique().len() == 3
    with pytest.raises(InputError, match="no coefficients"):
        fitted("number", "mlp")[0].coefficients()


def test_reasons_ids_and_thresholds_from_the_command_line(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, table = fitted("status")
    table.with_row_index("row").write_csv("rows.csv")
    clearfit.save(model, "model.clearfit")

    def run(command):
        assert main(command.split()) == 0
        return capsys.readouterr().out

    written = run("predict model.clearfit rows.csv --explain 2 --id row --id town --threshold 0.3")
    written = pl.read_csv(io.StringIO(written))
    assert written.columns[:3] == ["row", "town", "prediction"]
    assert written.columns[-4:] == ["reason_1", "effect_1", "reason_2", "effect_2"]
    reasons = model.explain(table)
    largest = np.abs(reasons.contributions).argmax(axis=1)
    assert written["reason_1"].to_list() == [reasons.columns[index] for index in largest]
    assert written["effect_1"].to_numpy() == pytest.approx(
        reasons.contributions[range(ROWS), largest]
    )

    flagged, bad = (written["prediction"] == "bad").to_numpy(), STATUS == "bad"
    scores = json.loads(run("evaluate model.clearfit rows.csv --threshold 0.3 --json"))["test"]
    assert [
        scores[key] for key in ("precision", "recall", "flagged", "average_precision")
    ] == pytest.approx(
        [
            metrics.precision_score(bad, flagged),
            metrics.recall_score(bad, flagged),
            flagged.mean(),
            metrics.average_precision_score(bad, written["probability_bad"]),
        ]
    )
    assert "flagging 'good' from 0.5 up" in run("evaluate model.clearfit rows.csv --positive good")
    at_fit = model.evaluate(table, positive="good", threshold=0.3)["at_fit"]
    assert at_fit == model.summary_["test"] | {"accuracy": None, "average_precision": None}


def test_evaluate_judges_against_the_score_at_the_fit():
    model, table = fitted("number")
    sound = model.evaluate(table)
    assert ("holds up" in sound["verdict"], sound["findings"]) == (True, [])
    changed = model.evaluate(table.with_columns(-pl.col("y")))
    assert "does worse" in changed["verdict"]
    assert [finding["code"] for finding in changed["findings"]] == ["drift"]
    with pytest.warns(clearfit.DriftWarning, match="'debt'"):
        in_cents = model.evaluate(table.with_columns(pl.col("debt") * 100))
    assert [finding["columns"] for finding in in_cents["findings"]] == [["debt"]]
    assert "too few rows" in model.evaluate(table[:1])["verdict"]
