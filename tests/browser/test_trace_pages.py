from itertools import combinations

import numpy as np
import pytest

import clearfit

NEURON = "1/(1+exp(-(w*x+b)))"
# The width of A4 inside the page's margins, in CSS pixels.
PRINTED_WIDTH = 672
TEXTS = "texts => texts.map(t => ({text: t.textContent, ...t.getBoundingClientRect().toJSON()}))"


@pytest.fixture
def show(visit, tmp_path):
    def open_page(shown, width=1280):
        path = tmp_path / "trace.html"
        path.write_text(shown.to_file_text("html"), "utf-8")
        return visit(path.as_uri(), width).page

    return open_page


def texts_of(page):
    return page.eval_on_selector_all("svg text", TEXTS)


def overlaps(a, b):
    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
    return across > 0 and min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) > 1


@pytest.mark.parametrize(
    ("expression", "gradients"),
    [
        ("(x+y)*(x-y)", ["3", "3", "3", "7", "7", "−7"]),
        ("x*x + 0*y", ["0", "1", "1", "5", "5"]),
        ("exp(0*(x+y)*(x-y))", ["0", "0", "0", "0", "0", "0", "1", "3"]),
    ],
)
def test_each_link_shows_its_own_gradient(show, expression, gradients):
    texts = texts_of(show(clearfit.trace_expression(expression, x=5, y=2)))
    assert sorted(each["text"][2:] for each in texts if each["text"][0] in "←↑") == gradients
    assert not any(overlaps(*pair) for pair in combinations(texts, 2))


def test_no_weight_covers_another(show):
    sizes, random = [2, 4, 2, 3, 3, 1, 8, 1], np.random.default_rng(0)
    weights = [random.normal(size=shape) for shape in zip(sizes[1:], sizes, strict=False)]
    network = clearfit.Network(weights, [np.zeros(size) for size in sizes[1:]], "relu")
    texts = texts_of(show(network))
    assert len(texts) > network.counts.parameters
    assert not any(overlaps(*pair) for pair in combinations(texts, 2))


@pytest.mark.parametrize(("media", "width"), [("print", PRINTED_WIDTH), ("screen", 375)])
def test_pages_are_whole_and_readable_on_paper_and_on_a_phone(show, media, width):
    exercise = clearfit.make_exercise([2, 2, 1], loss="log_loss")
    neuron = clearfit.trace_expression(NEURON, w=2, x=-1, b=0.5)
    for shown in neuron, exercise.worksheet, exercise.answer_key:
        page = show(shown, width)
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert all(0 < t["left"] < t["right"] < width and t["height"] > 9 for t in texts_of(page))


def test_a_page_has_a_title_margins_and_a_dark_mode(show):
    page = show(clearfit.make_exercise(seed=7).worksheet, 375)
    assert page.title() == "Backpropagation by hand: 2-2-1, number 7"
    assert page.locator("h1").bounding_box()["x"] >= 12
    colour = "getComputedStyle(document.querySelector('p')).color"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(colour) == "rgb(255, 255, 255)"
    page.emulate_media(media="print")
    assert page.evaluate(colour) == "rgb(0, 0, 0)"
