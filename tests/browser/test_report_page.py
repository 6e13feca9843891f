import html
import json
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

import clearfit
from clearfit.report.page import comparison_html
from tests.report import awkward

# In print, the width of A4 between the margins.
PHONE, PAPER, DESKTOP = 360, 688, 1280
WIDER_THAN_WINDOW = "document.documentElement.scrollWidth > window.innerWidth"
UNDRAWN_CURVES = "paths => paths.filter(path => !(path.getTotalLength() > 0)).length"
# What a reader would lose: anything off the page, hidden counts, overlapping ticks, and mistakes
# that do not stand out from an empty cell. A table may scroll on a screen, but not on paper.
LOSSES = """(page) => {
  const view = page.defaultView, all = (selector) => [...page.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect(), style = (x) => view.getComputedStyle(x);
  const scrolls = (x) => x.closest(".scroll") && style(x.closest(".scroll")).overflowX == "auto";
  const isCut = (x) => box(x).right > view.innerWidth + 1 && !scrolls(x);
  const brush = page.createElement("canvas").getContext("2d");
  const colour = (cell) => {
    for (const layer of [page.body, cell]) {
      brush.fillStyle = style(layer).backgroundColor;
      brush.fillRect(0, 0, 1, 1);
    }
    return [...brush.getImageData(0, 0, 1, 1).data];
  };
  const empty = colour(all(".square tbody td:not([class])")[0]);
  const ticks = all(".ticks.across").map((x) => [...x.children].map(box).filter((b) => b.width));
  const isFaint = (x) => colour(x).every((level, i) => Math.abs(level - empty[i]) < 30);
  return {
    dark: colour(page.body)[0] < 100,
    cut: all("td, th, figure").filter(isCut).length,
    tiny: all(".grid tbody td").filter((x) => parseFloat(style(x).fontSize) < 6).length,
    crowded: ticks.filter((row) => row.some((x, i) => i && x.left < row[i - 1].right)).length,
    faint: all(".square .below").filter(isFaint).length,
  };
}"""
NOTHING_LOST = {"cut": 0, "tiny": 0, "crowded": 0, "faint": 0}


@pytest.fixture(scope="module")
def letters(tmp_path_factory):
    """The report of 26 classes, with counts of three digits beside single mistakes."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("letters")
    y = rng.integers(26, size=520)
    columns = {f"x{i}": (y >> i & 1) + 0.25 * rng.normal(size=520) for i in range(5)}
    columns["kind"] = np.array(["a_rather_long_name_of_a_level", "b", "c"])[
        rng.integers(3, size=520)
    ]
    table = pl.DataFrame({**columns, "letter": [chr(65 + code) for code in y]})
    model = clearfit.fit(table, "letter", model="ridge", refit=False)
    model.evidence_.confusion.counts[np.diag_indices(26)] = 888
    model.report(folder / "report.html")
    return folder / "report.html"


@pytest.mark.parametrize(
    ("width", "media", "scheme"),
    [(PHONE, "screen", "dark"), (PHONE, "screen", "light"), (PAPER, "print", "dark")],
)
def test_nothing_is_lost_on_a_phone_in_the_dark_or_on_paper(visit, letters, width, media, scheme):
    page = visit(letters.as_uri(), width=width).page
    page.emulate_media(media=media, color_scheme=scheme)
    is_dark = (media, scheme) == ("screen", "dark")
    assert page.evaluate(f"({LOSSES})(document)") == NOTHING_LOST | {"dark": is_dark}


def test_nothing_is_lost_in_firefox(letters, tmp_path):
    """Playwright cannot drive a stock Firefox, so a page frames the report and prints its check."""
    if not (firefox := shutil.which("firefox") or shutil.which("firefox-esr")):
        pytest.skip("firefox is not on the PATH")
    (tmp_path / "user.js").write_text('user_pref("browser.dom.window.dump.enabled", true);')
    frame = f"""<meta charset="utf-8"><body style="color-scheme: dark">
        <iframe width="{PHONE}" srcdoc="{html.escape(letters.read_text("utf-8"))}"></iframe>
        <script>
        const losses = {LOSSES};
        onload = () => dump(`LOSSES ${{JSON.stringify(losses(frames[0].document))}}\\n`);
        </script>"""
    (tmp_path / "frame.html").write_text(frame, "utf-8")
    options = [
        "--headless",
        "--no-remote",
        "--profile",
        tmp_path,
        "--screenshot",
        tmp_path / "frame.png",
    ]
    address = (tmp_path / "frame.html").as_uri()
    printed = subprocess.check_output([firefox, *options, address], text=True, timeout=120)
    found = printed.partition("LOSSES ")[2].splitlines()[0]
    assert json.loads(found) == NOTHING_LOST | {"dark": True}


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
    assert "More rows would" in page.locator("figcaption").last.inner_text()
    assert "clearfit fit DATA" in page.locator("main").inner_text()
