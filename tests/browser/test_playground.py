import contextlib
import json
import re
import runpy
import shutil
import subprocess
from urllib.parse import urlsplit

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

    def open_page(state="", width=1440, view=""):
        visits.append(visit(f"{address}{view}#{state}", width=width))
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
    expect(playground(urlsplit(page.url).fragment).get_by_role("alert")).to_contain_text(
        "Choose that file again"
    )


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
    page.locator("#working").evaluate("panel => panel.scrollTo(0, 150)")
    page.locator("#stage-0").click()
    assert page.locator("#working").evaluate("panel => panel.scrollTop") == 0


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

    page = playground(urlsplit(page.url).fragment)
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


def follow(page, state):
    """Open a link in this tab, and wait until its run has taken the last one's place."""
    page.evaluate("state => { location.hash = state }", state)
    expect(page.locator("#epoch")).to_have_text("0")


def play_for(page, epochs):
    """Pause, once a run that is playing has got this far."""
    epoch = "Number(document.getElementById('epoch').textContent.replaceAll(',', ''))"
    page.evaluate(f"""async () => {{
      while ({epoch} < {epochs}) await new Promise(requestAnimationFrame);
      document.getElementById("play").click();
    }}""")
    expect(page.locator("#findings")).to_have_attribute("aria-busy", "false")


def figure(page, selector):
    return float(page.inner_text(selector).replace("−", "-"))


def mend(page, code, epochs):
    """Press a finding's button, and see the finding go and the run do better."""
    finding = page.locator(f"[data-code={code}]")
    expect(finding).to_contain_text("In a trial")
    before = figure(page, "#test-loss")
    finding.get_by_role("button", name="Apply").click()
    expect(page.get_by_label("Pause")).to_be_visible()
    play_for(page, epochs)
    expect(finding).to_have_count(0)
    return figure(page, "#test-loss") / before


FAULTS = {
    "overfitting": "noise=50&train_share=10",
    "underfitting": "dataset=xor&layers=",
    "strong_penalty": "l2=0.1",
    "diverging": "learning_rate=10",
    "saturated_units": "optimiser=adam&learning_rate=3",
    "dead_units": "layers=8,8&activation=relu&optimiser=adam&learning_rate=1",
    "vanishing_gradients": "layers=2,2,2,2,2,2&activation=sigmoid",
}


def test_each_finding_has_a_button_that_mends_the_run(playground):
    page = playground()
    for code, state in FAULTS.items():
        follow(page, f"{state}&speed=1000")
        page.get_by_label("Play").click()
        play_for(page, 400)
        assert mend(page, code, 300) < 0.7, code

    follow(page, "activation=relu&speed=1000")
    for layer in 1, 2:
        page.click(f"#neuron-{layer}-0")
        page.keyboard.type("900\n")
        page.keyboard.press("Escape")
    expect(page.locator("#findings")).to_have_attribute("aria-busy", "false")
    assert mend(page, "exploding_gradients", 300) < 0.7


def test_what_was_lost_by_one_click_comes_back(playground):
    page = playground("dataset=xor")
    for _ in range(3):
        page.keyboard.press("s")
    page.locator("#neuron-2-0").press("Enter")
    page.keyboard.type("7.5\n")
    page.keyboard.press("Escape")
    expect(page.locator("#rewind")).to_have_attribute("max", "4")
    page.locator("#chart").click(button="right", position={"x": 10, "y": 50})
    page.get_by_label("Activation").focus()
    page.keyboard.press("s")
    expect(page.locator("#epoch")).to_have_text("4")
    expect(page.get_by_label("Activation")).to_have_value("tanh")
    loss = page.inner_text("#train-loss")
    for lose in [
        page.get_by_label("Reset").click,
        page.locator("#feature-product").click,
        lambda: follow(page, "dataset=xor&optimiser=adam"),
    ]:
        lose()
        expect(page.locator("#epoch")).to_have_text("0")
        page.keyboard.press("Control+z")
        expect(page.locator("#train-loss")).to_have_text(loss)
    expect(page).to_have_url(re.compile("#dataset=xor$"))
    page.get_by_role("button", name="Redo").click()
    expect(page.get_by_label("Optimiser")).to_have_value("adam")


class Firefox:
    """The little of a Playwright page that the editor's test needs, over WebDriver BiDi.

    Playwright itself asks for commands that a stock Firefox does not have.
    """

    def __init__(self, line, url):
        self.line, self.keyboard = line, self
        self.call("session.new", capabilities={})
        self.context = self.call("browsingContext.create", type="tab")["context"]
        size = {"width": 1440, "height": 900}
        self.call("browsingContext.setViewport", context=self.context, viewport=size)
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def call(self, method, **params):
        self.line.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self.line.recv(timeout=120))
        assert reply["type"] == "success", reply
        return reply["result"]

    def evaluate(self, expression):
        options = {"target": {"context": self.context}, "awaitPromise": True}
        reply = self.call("script.evaluate", expression=f"({expression})()", **options)
        assert reply["type"] == "success", reply
        return reply["result"].get("value")

    def act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.call("input.performActions", context=self.context, actions=[source])

    def click(self, selector):
        box = f"() => JSON.stringify(document.querySelector('{selector}').getBoundingClientRect())"
        box = json.loads(self.evaluate(box))
        move = {"type": "pointerMove", "x": int(box["x"]) + 15, "y": int(box["y"]) + 10}
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self.act("pointer", [move, *presses])

    def type(self, text):
        self.act(
            "key", [{"type": way, "value": key} for key in text for way in ("keyDown", "keyUp")]
        )

    def press(self, key):
        self.type({"Enter": "\ue007", "Escape": "\ue00c"}[key])


@pytest.fixture
def firefox(address, tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("firefox is not on the PATH")
    command = [program, "--headless", "--no-remote", "--profile", tmp_path]
    command += ["--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            endpoint = next(line for line in process.stderr if "BiDi listening" in line).split()[-1]
            with connect(f"{endpoint}/session", proxy=None, open_timeout=60) as line:
                yield Firefox(line, f"{address}#speed=10")
        finally:
            process.terminate()


@pytest.mark.parametrize("engine", ["chromium", "firefox"])
def test_the_weight_editor_is_live_and_can_be_cancelled(engine, playground, request):
    page = playground("speed=10") if engine == "chromium" else request.getfixturevalue("firefox")
    names = """const $ = (selector) => document.querySelector(selector);
      const field = () => $("#inspector input").value, loss = () => $("#train-loss").textContent;"""

    def read(expression):
        return page.evaluate(f"() => {{ {names} return {expression} }}")

    def until(condition):
        assert page.evaluate(f"""async () => {{ {names}
          for (const end = Date.now() + 60000; Date.now() < end; ) {{
            await new Promise(requestAnimationFrame);
            if ({condition}) return true;
          }}
        }}"""), condition

    until("document.body.dataset.ready")
    page.click("#play")
    page.click("#neuron-2-0")
    until(f"field() !== '{read('field()')}'")
    page.keyboard.press("Escape")
    page.keyboard.type("p")
    until("$('#findings').ariaBusy === 'false' && $('#play').ariaLabel === 'Play'")

    page.click("#neuron-2-0")
    page.keyboard.type("5000")
    page.keyboard.press("Enter")
    until("$('#message').textContent.includes('A weight can be from −1,000 to 1,000.')")
    until("Math.abs(field()) < 10")
    weight, loss = read("field()"), read("loss()")
    page.keyboard.type("50")
    page.keyboard.press("Escape")
    page.click("#neuron-2-0")
    assert (read("field()"), read("$('#undo').ariaDisabled")) == (weight, "true")

    # A number counts without Enter, too.
    page.keyboard.type("40")
    page.click("#findings-title")
    until(f"loss() !== '{loss}'")
    page.click("#neuron-2-0")
    assert read("field()") == "40"

    epoch = int(read("$('#epoch').textContent"))
    read("$('[data-setting=activation]').focus()")
    page.keyboard.type("s")
    until(f"$('#epoch').textContent === '{epoch + 1}'")
    assert read("$('[data-setting=activation]').value") == "tanh"


def test_a_run_and_its_file_outlast_the_server_and_a_reload(visit, tmp_path):
    rows = [f"{2007 + i % 3},{i * 7 % 40},{'ab'[i % 3 == 0]}" for i in range(60)]
    (tmp_path / "years.csv").write_text("\n".join(["year,mass,kind", *rows]))
    with running_playground() as address:
        page = visit(f"{address}#speed=300").page
        page.wait_for_selector("body[data-ready]")
        page.locator("#file").set_input_files(tmp_path / "years.csv")
        expect(page.get_by_label("Across")).to_have_value("mass")
        page.get_by_label("Across").select_option("year")
        expect(page.get_by_label("Up, x")).to_have_value("mass")
        expect(page.locator("#axis-1")).to_have_text("2006.91year2009.09")
        page.get_by_label("Play").click()
        play_for(page, 30)
        shown = {name: page.inner_text(name) for name in ("#epoch", "#train-loss", "#axis-1")}
    expect(page.get_by_role("alert")).to_contain_text("server has stopped")
    with running_playground(urlsplit(address).port):
        expect(page.get_by_role("alert")).to_be_hidden()
        for reloads in True, False:
            for name, text in shown.items():
                expect(page.locator(name)).to_have_text(text, use_inner_text=True)
            if reloads:
                expect(page.locator("#findings")).to_have_attribute("aria-busy", "false")
                page.reload()
        page.keyboard.press("s")
        expect(page.locator("#epoch")).to_have_text(str(int(shown["#epoch"]) + 1))


LINEAR_FAULTS = {
    "unscaled_features": "scaled=false&c1=0.03",
    "not_converged": "c1=0.003",
    "strong_penalty": "dataset=slope&l1=1",
    "underfitting": "dataset=xor",
}


def test_each_linear_finding_has_a_button_that_mends_the_run(playground):
    page = playground("scaled=false&c1=1&speed=1000", view="linear")
    page.get_by_label("Play").click()
    expect(page.get_by_role("alert")).to_contain_text("diverged")
    assert mend(page, "diverging", 100) < 0.01
    for code, state in LINEAR_FAULTS.items():
        follow(page, f"{state}&speed=1000")
        page.get_by_label("Play").click()
        play_for(page, 100)
        assert mend(page, code, 150) < 0.7, code

    follow(page, "dataset=apart&c1=3&speed=1000")
    page.get_by_label("Play").click()
    play_for(page, 100)
    weight = figure(page, "#weights td:last-child >> nth=0")
    mend(page, "separation", 100)
    assert figure(page, "#weights td:last-child >> nth=0") < weight / 2

    follow(page, "dataset=wave&degree=9&speed=1000")
    page.get_by_role("button", name="Go to the minimum").click()
    assert mend(page, "overfitting", 200) < 0.7


def test_a_dragged_point_moves_the_fit_and_is_shared_and_exported(playground, tmp_path):
    page = playground("moved=0,-4,4&speed=300", view="linear")
    curves = page.locator("#curves")
    before, box = curves.evaluate("canvas => canvas.toDataURL()"), curves.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 6, box["y"] + box["height"] / 6)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 1.1, box["y"] + box["height"] * 1.1, steps=4)
    page.mouse.up()
    expect(page).to_have_url(re.compile("moved=0,6,-6"))
    assert curves.evaluate("canvas => canvas.toDataURL()") != before
    page.get_by_label("Play").click()
    play_for(page, 20)
    with page.expect_download() as download:
        page.click("#export-python")
    download.value.save_as(tmp_path / "run.py")
    run = runpy.run_path(str(tmp_path / "run.py"))["run"]
    assert run.settings.moved == ((0, 6, -6),)
    assert page.inner_text("#train-loss") == f"{run.now.train_loss:.3f}"
    page.get_by_role("button", name="Undo").click()
    expect(page).to_have_url(re.compile("moved=0,-4,4"))


def test_the_linear_view_works_by_keyboard_on_a_phone_and_leads_to_the_network(playground):
    page = playground("dataset=xor&classifier=perceptron&speed=300", width=360, view="linear")
    page.locator("#points").press("ArrowRight")
    page.keyboard.press("Shift+ArrowUp")
    expect(page).to_have_url(re.compile("moved="))
    page.get_by_role("button", name="Next mistake").press("Enter")
    page.get_by_role("button", name="Update", exact=True).press("Enter")
    expect(page.locator("#working")).to_contain_text("is a mistake")
    expect(page.get_by_label("Descent shown")).to_have_value("stochastic")
    weight = figure(page, "#weights td:last-child >> nth=0")
    page.locator("#landscape").press("ArrowRight")
    expect(page.locator("#working")).to_be_hidden()
    expect(page.locator("#weights td:last-child").first).not_to_have_text(
        str(weight).replace("-", "−")
    )
    page.keyboard.press("p")
    play_for(page, 30)
    expect(page.locator("#findings")).to_contain_text("No line fits these points")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    points = page.locator("#points")
    drawn = points.evaluate("canvas => canvas.toDataURL()")
    page.get_by_role("link", name="Or go on to a network").press("Enter")
    expect(page.locator("#neuron-0-0")).to_be_visible()
    assert points.evaluate("canvas => canvas.toDataURL()") == drawn
