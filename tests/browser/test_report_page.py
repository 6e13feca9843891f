import numpy as np
import polars as pl
import pytest

import clearfit
from clearfit.report.page import comparison_html
from tests.report import awkward

PHONE, DESKTOP = 360, 1280
WIDER_THAN_WINDOW = "document.documentElement.scrollWidth > window.innerWidth"
UNDRAWN_CURVES = "paths => paths.filter(path => !(path.getTotalLength() > 0)).length"


def check(visit, path):
    for width in DESKTOP, PHONE:
        opened = visit(path.as_uri(), width=width)
        assert opened.errors == []
        assert opened.outside_requests == []
        assert not opened.page.evaluate(WIDER_THAN_WINDOW)
        assert opened.page.locator("path.line").count() > 0
        assert opened.page.eval_on_selector_all("path.line", UNDRAWN_CURVES) == 0
    return opened.page


@pytest.mark.parametrize(
    ("file", "target", "model"),
    [
        ("titanic.csv", "Survived", "auto"),
        ("california_housing.csv.gz", "median_house_value", "ridge"),
        ("letter_recognition.csv.gz", "letter", "mlp"),
    ],
)
def test_reports_of_real_tables(visit, shared_data, tmp_path, file, target, model):
    rows = pl.read_csv(shared_data / "tables" / file).head(1500)
    clearfit.fit(rows, target, model=model, out=tmp_path)
    page = check(visit, tmp_path / "report.html")
    assert page.locator("h1").inner_text() == f"Predicting {target}"
    assert page.pdf().startswith(b"%PDF")


@pytest.mark.parametrize("classes", [0, 3])
def test_awkward_names_stay_text_and_fit_a_phone(visit, tmp_path, classes):
    clearfit.fit(awkward.awkward_table(classes), awkward.TARGET, model="ridge", out=tmp_path)
    page = check(visit, tmp_path / "report.html")
    assert awkward.TARGET in page.title()
    assert page.locator("script, img, u").count() == 0
    assert set(page.locator(".chip").all_inner_texts()) == {*awkward.NUMBERS, awkward.CATEGORY}


def test_the_page_of_a_comparison(visit, tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    table = pl.DataFrame({"x": x, "<u>y": x + noise})
    result = clearfit.compare(table, "<u>y", models=["baseline", "ridge"], curves=["rows"])
    (tmp_path / "page.html").write_text(comparison_html(result), encoding="utf-8")
    page = check(visit, tmp_path / "page.html")
    assert page.locator("h1").inner_text() == "Models for <u>y"
