import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

import clearfit
from clearfit.report.scales import number
from tests.report import awkward


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.ids, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.ids += [value for name, value in attributes if name == "id"]

    def handle_data(self, data):
        if self.lasttag != "style":
            self.text += data


def report_of(model, folder):
    model.report(folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


def test_the_verdict_comes_first_and_the_command_last(house_model, tmp_path):
    page = Parsed(report_of(house_model, tmp_path))
    assert page.ids == [
        "scores",
        "training",
        "importance",
        "effects",
        "errors",
        "columns",
        "reproduce",
    ]
    verdict = house_model.diagnosis_.verdict.partition(":")[0]
    score = number(house_model.summary_["test"]["rmse"])
    places = [page.text.index(text) for text in (verdict, score, house_model.summary_["command"])]
    assert places == sorted(places)


def test_coefficients_are_in_the_users_units(house_model, houses):
    weights = house_model.evidence_.coefficients
    by_name = dict(zip(weights.names, weights.values[:, 0], strict=True))
    assert weights.names[0] == "area"
    assert by_name["area"] == pytest.approx(2000, rel=0.01)
    assert by_name["place=sea"] - by_name["place=hill"] == pytest.approx(30_000, rel=0.01)
    row = houses.filter(pl.col("place") == "sea", pl.col("note").is_not_null()).head(1)
    by_hand = weights.intercepts[0] + by_name["place=sea"]
    by_hand += by_name["area"] * row["area"][0] + by_name["noise"] * row["noise"][0]
    assert by_hand == pytest.approx(house_model.predict(row)[0])


def test_importance_and_effects_are_by_original_column(house_model):
    evidence = house_model.evidence_
    assert evidence.importance.names[:2] == ["area", "place"]
    place = evidence.effects[1]
    assert place.levels == ["sea", "hill"]
    assert place.outputs[0, 0] - place.outputs[1, 0] == pytest.approx(30_000, rel=0.01)


def test_neither_the_page_nor_the_model_file_shows_a_rows_own_text(house_model, tmp_path):
    assert "note" in house_model.encoder.columns
    clearfit.save(house_model, tmp_path / "model")
    assert b"secret" not in (tmp_path / "model").read_bytes()
    assert "secret" not in report_of(house_model, tmp_path)


def test_a_loaded_model_writes_the_same_page_without_heavy_imports(house_model, tmp_path):
    clearfit.save(house_model, tmp_path / "model")
    script = (
        "import sys, clearfit; clearfit.load('model').report('loaded.html');"
        "assert not {'matplotlib', 'sklearn', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    loaded = (tmp_path / "loaded.html").read_text(encoding="utf-8")
    assert loaded == report_of(house_model, tmp_path)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_names_and_labels_stay_text(classes, tmp_path):
    model = clearfit.fit(awkward.awkward_table(classes), awkward.TARGET, model="ridge")
    names = [awkward.TARGET, awkward.CATEGORY, *awkward.NUMBERS, *awkward.CLASSES[:classes]]
    page, cell = Parsed(report_of(model, tmp_path)), Parsed(model._repr_html_())
    for parsed in page, cell:
        assert not parsed.tags & {"script", "img", "u"}
        assert all(name in parsed.text for name in names)
    assert all(level in page.text for level in awkward.LEVELS)
    assert not cell.tags & {"html", "body"}


def test_findings_are_shown_with_their_remedies(houses, tmp_path):
    rng = np.random.default_rng(1)
    twins = houses.with_columns(feet=pl.col("area") * 10.76 + rng.normal(0, 1, len(houses)))
    model = clearfit.fit(twins, "price", model="ridge")
    text = Parsed(report_of(model, tmp_path)).text
    assert str(model.diagnosis_.findings[0].tried) in text
    for finding in model.diagnosis_.findings:
        assert text.index(finding.message) < text.index(finding.remedy) < text.index("Against the")


def test_a_blend_shows_its_layers_and_keeps_its_linear_part_in_the_background(tmp_path):
    X = np.random.default_rng(0).normal(size=(2, 400))
    model = clearfit.fit(pl.DataFrame({"a": X[0], "b": X[1], "y": X[0] * X[1] + X[0]}), "y")
    page = Parsed(report_of(model, tmp_path))
    assert "network" in page.ids
    assert "Gradient size by layer" in page.text
    assert "Coefficients of" not in page.text
    assert "SiLU" not in page.text[: page.text.index("Against the baseline")]


def test_a_tiny_table_with_dates_and_gaps_gives_a_page_with_no_undefined_number(tmp_path):
    days = np.datetime64("2020-01-01") + np.random.default_rng(0).permutation(24) * 9
    sizes = [None if row % 5 == 0 else row**0.5 for row in range(24)]
    table = pl.DataFrame({"day": days, "size": sizes, "y": np.sin(np.arange(24.0))})
    html = report_of(clearfit.fit(table, "y", model="ridge"), tmp_path)
    assert "2020-" in html
    assert "nan" not in html.lower()


def test_harder_test_rows_are_not_called_easier(houses, tmp_path):
    noise = np.random.default_rng(0).normal(0, 30_000, 500)
    houses[1000:].with_columns(pl.col("price") + noise).write_csv(tmp_path / "test.csv")
    model = clearfit.fit(houses[:1000], "price", model="ridge", test=tmp_path / "test.csv")
    text = Parsed(report_of(model, tmp_path)).text
    assert "harder" in text
    assert "easier" not in text


def test_the_simple_rule_stands_beside_the_scores_of_a_series(tmp_path):
    days = np.arange(400)
    y = days / 10 + np.random.default_rng(0).normal(size=400)
    model = clearfit.fit(
        pl.DataFrame({"day": np.datetime64("2020-01-01") + days, "y": y}), "y", model="ridge"
    )
    text, naive = Parsed(report_of(model, tmp_path)).text, model.summary_["naive"]
    assert f"{number(naive['rmse'])} by a simple rule" in text
    assert naive["description"] in text
