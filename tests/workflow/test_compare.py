import json
import shlex

import numpy as np
import polars as pl
import pytest

import clearfit
from clearfit import InputError
from clearfit.cli.main import main
from clearfit.evaluation.objectives import Objective
from clearfit.workflow.compare.ranking import Outcome, ranked, within_noise
from clearfit.workflow.opening import open_job
from clearfit.workflow.options import Options

ROWS = 300
TARGET = "<i>[red]$y$"
rng = np.random.default_rng(0)
a, b, noise = rng.normal(size=(3, ROWS))
CURVED = pl.DataFrame({"a": a, "b": b, TARGET: a * b + a + 0.3 * noise})


@pytest.fixture(scope="module")
def curved():
    return clearfit.compare(CURVED, TARGET)


def test_every_model_is_scored_and_ranked(curved):
    names = [model.name for model in curved.models]
    assert sorted(names) == sorted(
        [
            "baseline",
            "ridge",
            "lasso",
            "elastic-net",
            "sgd",
            "polynomial",
            "conjunctions",
            "mlp",
            "decision-tree",
            "gradient-boosting",
        ]
    )
    assert (names[0], names[-1]) == ("polynomial", "baseline")
    assert curved["polynomial"].mean == pytest.approx(0.3, abs=0.04)
    assert not curved["ridge"].within_noise
    assert "lasso" in curved["ridge"].tied_with
    assert [curved[name].parameters for name in ("baseline", "ridge", "polynomial")] == [1, 3, 6]
    assert [model.name for model in curved.models if model.reference] == [
        name for name in names if name in ("conjunctions", "decision-tree", "gradient-boosting")
    ]


def test_scores_are_those_of_held_out_rows(curved):
    with open_job(CURVED, TARGET, Options(), hold_out=False) as job:
        y, X = job.train.y, np.c_[np.ones(ROWS), a, b]
    for fold, (fit, held_out) in enumerate(job.folds):
        guess = np.sqrt(np.mean((y[held_out] - y[fit].mean()) ** 2))
        line = X[held_out] @ np.linalg.lstsq(X[fit], y[fit])[0]
        assert curved["baseline"].folds[fold] == pytest.approx(guess)
        error = np.sqrt(np.mean((y[held_out] - line) ** 2))
        assert curved["ridge"].folds[fold] == pytest.approx(error, rel=0.02)
    assert curved["ridge"].spread == pytest.approx(np.std(curved["ridge"].folds, ddof=1))


def test_names_stay_text(curved):
    assert TARGET in str(curved)
    assert "&lt;i&gt;[red]$y$" in curved._repr_html_()


def test_conjunctions_learn_what_a_linear_model_cannot():
    left, right = np.random.default_rng(1).choice(["x", "y", "z"], (2, ROWS))
    kind = np.where(left == right, "same", "different").astype(object)
    kind[0] = "unique"
    frame = pl.DataFrame({"left": left, "right": right, "b": b, "kind": kind.tolist()})
    models = "Logistic, perceptron, conjunctions, decision_tree, gradient-boosting"
    comparison = clearfit.compare(frame, "kind", models=models)
    assert comparison["conjunctions"].accuracy > 0.95
    assert max(comparison[name].accuracy for name in ("logistic", "perceptron")) < 0.75
    assert all(np.isfinite(model.mean) for model in comparison.models)


def test_nothing_beats_the_baseline_on_noise():
    frame = CURVED.with_columns(pl.Series(TARGET, noise))
    comparison = clearfit.compare(frame, TARGET, models=["ridge", "conjunctions"])
    assert comparison.notes[0] == "No model beats the baseline by more than noise."


def test_equal_models_are_within_noise_19_times_in_20():
    rng = np.random.default_rng(0)
    pairs = rng.exponential(size=(400, 2, 5, 60))
    assert np.mean([within_noise(*pair) for pair in pairs]) >= 0.95
    assert not any(within_noise(first + 0.8, second) for first, second in pairs)


def test_one_wild_prediction_does_not_buy_a_tie():
    good = np.random.default_rng(0).exponential(size=(5, 200))
    erratic = 1.5 * good
    erratic[0, 0] = 1e6
    assert not within_noise(good, erratic)


def test_every_curve():
    curves = clearfit.compare(CURVED, TARGET, models=["polynomial"], curves="all").curves
    assert list(curves) == ["rows", "penalty", "degree", "learning_rate", "batch_size", "epochs"]
    assert curves["rows"].model == "polynomial"
    errors = {name: curve.validation.mean(axis=1) for name, curve in curves.items()}
    assert errors["degree"][0] > 2 * errors["degree"][1]
    assert errors["rows"][0] > errors["rows"][-1]
    assert errors["penalty"][-1] == pytest.approx(curves["penalty"].baseline, rel=0.01)
    assert errors["epochs"][0] > 2 * errors["epochs"][-1]


def test_a_sample_and_a_skipped_model_are_reported():
    frame = pl.DataFrame({"side": np.where(a > 0, "up", "down"), "y": a})
    comparison = clearfit.compare(frame, "y", models=["polynomial", "ridge"], max_rows=100)
    assert comparison.rows == 100
    assert "100 of the 300 rows" in str(comparison)
    assert "no numeric column" in comparison.skipped["polynomial"]


def test_mistakes_are_named():
    with pytest.raises(InputError, match="For regression, the models are baseline, ridge"):
        clearfit.compare(CURVED, TARGET, models=["perceptron"])
    with pytest.raises(InputError, match="no curve over 'depth'"):
        clearfit.compare(CURVED, TARGET, curves=["depth"])
    with pytest.raises(TypeError, match="models="):
        clearfit.compare(CURVED, TARGET, model="ridge")


def test_the_command(tmp_path, capsys):
    data, page = tmp_path / "rows.csv", tmp_path / "page.html"
    CURVED.write_csv(data)
    command = ["compare", str(data), "--target", TARGET, "--model", "ridge"]
    assert main([*command, "--curve", "penalty", "--json", "--out", str(page)]) == 0
    record = json.loads(capsys.readouterr().out)
    assert [model["name"] for model in record["models"]] == ["ridge", "baseline"]
    assert len(record["curves"]["penalty"]["validation"]) == 9
    assert "<i>[red]" not in page.read_text(encoding="utf-8")
    assert main(command) == 0
    assert "ridge beats every other model" in capsys.readouterr().out
    assert main([*command, "--out", str(data)]) == 2
    assert pl.read_csv(data).shape == CURVED.shape


def test_the_best_model_comes_with_the_command_that_fits_it(tmp_path, capsys):
    CURVED.write_csv(data := tmp_path / "my rows.csv")
    comparison = clearfit.compare(data, TARGET, models=["polynomial", "conjunctions"], seed=3)
    assert (comparison["conjunctions"].reference, comparison["conjunctions"].command) == (True, "")
    assert comparison.models[0].command in comparison.notes[-1]
    words = shlex.split(comparison.models[0].command)
    assert main([*words[1:], "--json", "--out", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["test"]["rmse"] < 0.4


def test_no_model_ties_with_the_best_from_below_one_that_does_not():
    best, noise = np.random.default_rng(0).uniform(1, 2, (2, 5, 100))
    erratic = best + 0.04 + 0.2 * np.array([1, -1, 1, -1, 0])[:, None] * noise
    assert within_noise(best, erratic)
    losses = {"ridge": best, "lasso": best + 0.01, "sgd": erratic}
    outcomes = {name: [Outcome(fold, None, 0, 1) for fold in x] for name, x in losses.items()}
    standing = [(score.name, score.within_noise) for score in ranked(Objective(), outcomes)]
    assert standing == [("ridge", True), ("lasso", False), ("sgd", False)]


def test_many_classes_get_fewer_folds():
    frame = pl.DataFrame({"a": a, "y": [f"class {rank // 10}" for rank in a.argsort().argsort()]})
    comparison = clearfit.compare(frame, "y", models="logistic")
    assert len(comparison["logistic"].folds) == 3
    assert "For 30 classes" in " ".join(comparison.notes)
