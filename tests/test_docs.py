"""The manual's Python samples run, and its links lead somewhere."""

import re
from pathlib import Path

import matplotlib
import pytest

import clearfit

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")])


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page)], ids=lambda p: p.name)
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    namespace = {"__name__": "__main__"}
    for sample in samples(page):
        exec(compile(sample, page.name, "exec"), namespace)
    assert any("clearfit" in sample for sample in samples(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+)(?:#[\w-]*)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_everything():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in clearfit.__all__ if f"`{name}`" not in reference] == []
