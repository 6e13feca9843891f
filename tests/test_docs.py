"""The manual's Python samples and the guides' commands run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import clearfit
from clearfit.cli.main import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])


def samples(page, language="python"):
    text = page.read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page)], ids=lambda p: p.name)
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    for sample in samples(page):
        exec(compile(sample, page.name, "exec"), namespace)
    plt.close("all")
    assert any("clearfit" in sample for sample in samples(page))
    if page.parent.name == "guides":
        check_guide(page, tmp_path)


def check_guide(page, folder):
    """Its commands work on the files that its samples wrote, and its pictures are theirs."""
    for command in "".join(samples(page, "sh")).splitlines():
        assert main(shlex.split(command)[1:]) == 0, command
    shown = re.findall(r"images/guide-([\w-]+\.png)", page.read_text("utf-8"))
    assert sorted(shown) == sorted(path.name for path in folder.glob("*.png"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+)(?:#[\w-]*)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_everything():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in clearfit.__all__ if f"`{name}`" not in reference] == []
