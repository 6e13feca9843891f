import contextlib
import re
import runpy

import pytest
from playwright.sync_api import expect
from websockets import ConnectionClosed
from websockets.sync.client import connect

import clearfit
from benchmarks.suites.playground import running_playground
from clearfit.playground.server import MAX_REQUEST_BYTES

# Generous, since the server and the browser may share one busy core.
expect.set_options(timeout=60_000)
NEARLY_ALL_RIGHT = re.compile(r"(9[5-9]|100)% right")


@pytest.fixture(scope="module")
def address():
    with running_playground() as address:
        yield address


@pytest.fixture
def playground(visit, address):
    """Opens the page, and at the end checks that it logged no error and needed no network."""
    visits = []

    def open_page(state="", width=1440):
        visits.append(visit(f"{address}#{state}", width=width))
        visits[-1].page.wait_for_selector("body[data-ready]")
        return visits[-1].page

    yield open_page
    for opened in visits:
        assert (opened.errors, opened.outside_requests) == ([], [])


def train_until_right(page):
    page.get_by_label("Play").click()
    expect(page.locator("#test-accuracy")).to_have_text(NEARLY_ALL_RIGHT)
    page.get_by_label("Pause").click()


def test_xor_is_learned_rewound_and_reset(playground):
    page = playground("speed=300")
    page.get_by_text("XOR").click()
    expect(page).to_have_url(re.compile("dataset=xor"))
    untrained = page.locator("#surface").evaluate("canvas => canvas.toDataURL()")
    train_until_right(page)
    assert page.locator("#surface").evaluate("canvas => canvas.toDataURL()") != untrained
    page.get_by_label("Rewind").fill("3")
    expect(page.locator("#epoch")).to_have_text("3")
    page.get_by_label("Train one epoch").click()
    expect(page.locator("#rewind")).to_have_attribute("max", "4")
    page.get_by_label("Reset").click()
    expect(page.locator("#epoch")).to_have_text("0")
    assert page.locator("#surface").evaluate("canvas => canvas.toDataURL()") == untrained


def test_the_spiral_is_learned(playground):
    train_until_right(
        playground("dataset=spiral&layers=8,8&optimiser=adam&learning_rate=0.003&speed=max")
    )


def test_a_csv_is_uploaded_learned_and_exported(playground, tmp_path, monkeypatch):
    labels = ["<img src=x onerror=alert(1)>", "medium", "tall"]
    rows = [f"{i};{150 + i / 3:.1f};{50 + i * 7 % 40};{labels[i // 50]}" for i in range(150)]
    (tmp_path / "people.csv").write_text("\n".join(["id;<b>height</b>;weight;size", *rows]))
    page = playground("speed=max")
    page.locator("#file").set_input_files(tmp_path / "people.csv")
    expect(page.locator("#legend")).to_contain_text(labels[0])
    expect(page.locator("#axis-1")).to_contain_text("<b>height</b>")
    train_until_right(page)
    for button, name in ("#export-python", "run.py"), ("#export-model", "model.clearfit"):
        with page.expect_download() as download:
            page.click(button)
        download.value.save_as(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    run = runpy.run_path("run.py")["run"]
    expect(page.locator("#epoch")).to_have_text(f"{run.now.epoch:,}")
    assert (clearfit.load("model.clearfit").coefs_[-1] == run.model.weights[-1]).all()
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("Choose that file again")


def test_a_csv_with_no_header_asks_about_its_first_row(playground, tmp_path):
    (tmp_path / "bare.csv").write_text(
        "".join(f"{i}.5,{i * 7 % 20},{'ab'[i % 2]}\n" for i in range(20))
    )
    page = playground()
    page.locator("#file").set_input_files(tmp_path / "bare.csv")
    expect(page.get_by_role("alert")).to_contain_text("under First row")
    page.get_by_label("First row").select_option("Data")
    expect(page.get_by_label("Predict")).to_have_value("column_3")


def test_a_clicked_point_is_traced_stage_by_stage(playground):
    page = playground()
    page.locator("#points").click()
    expect(page.locator("#working")).to_contain_text("applies tanh")
    expect(page.locator(".badge:not(:empty)")).to_have_count(2 + 4)
    for _ in range(4):
        page.get_by_label("Next stage").click()
    expect(page.locator("[aria-current=step]")).to_have_text("Backward 3")
    expect(page.locator("#neuron-2-0 .badge")).to_contain_text("δ")
    page.get_by_role("button", name="Update").click()
    expect(page.locator("#working")).to_contain_text("takes the loss on this example")


def test_the_url_brings_the_state_back(playground):
    page = playground()
    page.get_by_text("Blobs").click()
    page.get_by_label("Classes").last.fill("4")
    page.get_by_label("Optimiser").select_option("momentum")
    page.get_by_label("Test points").check()
    page.click("#feature-product")
    page.get_by_label("Add a neuron in layer 2").click()
    expect(page).to_have_url(re.compile("layers=4,3"))
    page.get_by_label("Train one epoch").click()
    expect(page.locator("#epoch")).to_have_text("1")
    loss = page.inner_text("#train-loss")

    page.reload()
    expect(page.get_by_label("Optimiser")).to_have_value("momentum")
    expect(page.get_by_label("Test points")).to_be_checked()
    expect(page.locator(".wire")).to_have_count(3 * 4 + 4 * 3 + 3 * 4)
    page.get_by_label("Train one epoch").click()
    expect(page.locator("#train-loss")).to_have_text(loss)


def test_everything_works_by_keyboard(playground):
    page = playground()
    page.keyboard.press("s")
    expect(page.locator("#epoch")).to_have_text("1")
    loss = page.inner_text("#train-loss")
    page.locator("#neuron-2-0").press("Enter")
    page.keyboard.type("-7.5\n")
    expect(page.locator("#train-loss")).not_to_have_text(loss)
    page.keyboard.press("Escape")
    expect(page.locator("#neuron-2-0")).to_be_focused()
    page.get_by_label("Add a neuron in layer 1").press("Enter")
    expect(page.locator("#neuron-0-4")).to_be_visible()
    expect(page.get_by_label("Add a neuron in layer 1")).to_be_focused()
    page.locator("#points").press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#working")).to_be_visible()


def test_a_weight_typed_on_a_link_counts_without_enter(playground):
    page = playground("layers=&features=x1&links=gradients")
    loss = page.inner_text("#train-loss")
    page.locator(".reach").click(force=True)
    page.keyboard.type("4")
    page.get_by_role("heading", name="Findings").click()
    expect(page.locator("#train-loss")).not_to_have_text(loss)


def test_an_oversized_request_closes_only_its_own_tab(playground, address):
    with connect(address.replace("http", "ws") + "session", proxy=None) as tab:
        with contextlib.suppress(ConnectionClosed):
            tab.send("x" * (MAX_REQUEST_BYTES + 1))
        with pytest.raises(ConnectionClosed):
            tab.recv(timeout=60)
    expect(playground().locator("#epoch")).to_have_text("0")


def test_a_bad_address_and_divergence_are_messages(playground):
    page = playground("layers=99")
    expect(page.get_by_role("alert")).to_contain_text("Invalid layers")
    page.evaluate("location.hash = 'dataset=plane&activation=identity&learning_rate=10'")
    expect(page.get_by_label("Activation")).to_have_value("identity")
    page.get_by_label("Play").click()
    expect(page.get_by_role("alert")).to_contain_text("diverged")
    expect(page.get_by_label("Play")).to_be_visible()


def test_the_largest_network_fits_a_phone(playground):
    page = playground("layers=8,8,8,8,8,8&classes=6", width=360)
    page.get_by_role("button", name="Trace the worst point").click()
    expect(page.locator("#working")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.get_by_label("Play")).to_be_in_viewport()
