import base64
import gc
import gzip
import json
import mimetypes
import socket
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import to_json
from starlette.testclient import TestClient, WebSocketDenialResponse
from starlette.websockets import WebSocketDisconnect

from clearfit.cli.main import main
from clearfit.playground import maps, server
from clearfit.playground.network_findings import NetworkClinic
from clearfit.playground.session import Session
from clearfit.playground.upload import MAX_FILE_BYTES

HOME = "http://127.0.0.1:8765"
SESSION = "ws://127.0.0.1:8765/session"


@pytest.fixture(scope="module")
def client():
    return TestClient(server.create_app(), base_url=HOME)


def ask(session, type, **fields):
    return session.answer(json.dumps({"type": type, **fields}))


def upload(session, content, **options):
    text = base64.b64encode(content).decode()
    return ask(session, "upload", name="data.csv", content=text, **options)


def test_tabs_are_independent(client):
    with client.websocket_connect(SESSION) as first, client.websocket_connect(SESSION) as second:
        first.send_json({"type": "train", "epochs": 1})
        second.send_json({"type": "train", "epochs": 0})
        assert first.receive_json()["frame"]["history"]["epoch"] == [0, 1]
        assert second.receive_json()["frame"]["history"]["epoch"] == [0]


def test_closing_a_tab_frees_its_run(client, monkeypatch):
    sessions = weakref.WeakSet()

    def noted_session():
        sessions.add(session := Session())
        return session

    monkeypatch.setattr(server, "Session", noted_session)
    with client.websocket_connect(SESSION) as tab:
        tab.send_bytes(b"\xff")
        assert "error" in tab.receive_json()
        assert len(sessions) == 1
    gc.collect()
    assert not sessions
    assert not client.app.state.tabs


def test_tabs_are_limited(client, monkeypatch):
    monkeypatch.setattr(server, "MAX_TABS", 1)
    with client.websocket_connect(SESSION), pytest.raises(WebSocketDisconnect):
        client.websocket_connect(SESSION).__enter__()


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://other.test"},
        {"origin": "http://127.0.0.1:9"},
        {"origin": "null"},
        {"host": "other.test", "origin": "http://other.test"},
    ],
)
def test_other_origins_and_hosts_are_refused(client, headers):
    assert client.get("/", headers={"origin": HOME}).status_code == 200
    assert client.get("/", headers=headers).status_code in (400, 403)
    with pytest.raises((WebSocketDisconnect, WebSocketDenialResponse)):
        client.websocket_connect(SESSION, headers=headers).__enter__()


def test_scripts_are_served_as_scripts_whatever_the_system_calls_them(client, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert mimetypes.guess_type("shell.js")[0] == "text/plain"
    assert client.get("/shell.js").headers["content-type"] == "text/javascript"


def test_a_port_in_use_is_a_plain_error(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["playground", "--port", str(taken.getsockname()[1]), "--no-browser"]) == 2
    assert "Choose another --port" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("type", "fields", "cause"),
    [
        ("configure", {"settings": {"layers": [9]}}, "layers"),
        ("configure", {"settings": {"layers": [1] * 7}}, "layers"),
        ("configure", {"settings": {"features": []}}, "at least one input"),
        ("configure", {"settings": {"learning_rate": float("nan")}}, "learning_rate"),
        ("configure", {"settings": {"colour": "red"}}, "colour"),
        ("train", {"epochs": 10**9}, "epochs"),
        ("edit", {"layer": 5, "neuron": 0, "source": 0, "value": 1}, "no such weight"),
        ("edit", {"layer": 0, "neuron": 0, "source": 0, "value": 5000}, "−1,000 to 1,000"),
        ("open", {"settings": {"moved": [[500, 0, 0]]}}, "no such point"),
        ("trace", {"point": 500}, "no such point"),
        ("dance", {}, "Invalid request"),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(type, fields, cause):
    session = Session()
    ask(session, "train", epochs=1)
    assert cause in ask(session, type, **fields)["error"]
    reply = ask(session, "train", epochs=1)
    assert (reply["frame"]["position"], reply["can"]["undo"]) == (2, False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a;b;c\n" + b"".join(b"%d,250;%d;%d\n" % (i, i, i % 2) for i in range(1, 9)), "Decimal"),
        (b"a,b\n1,x\n2,y\n", "two columns of numbers"),
        (b"a,b,c\n1,2,3\n4,5,6\n", "Fewer than 4 rows"),
        (gzip.compress(b"a,b,c\n" + b"1,2,3\n" * 1000), "UTF-8"),
        (b"1" * (MAX_FILE_BYTES + 1), "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_refused(content, cause):
    error = upload(Session(), content)["error"]
    assert cause in error
    assert "upload.csv" not in error
    assert " --" not in error


def test_a_small_file_with_no_header_and_fractions_for_classes():
    session, content = Session(), b"1,2,0.5\n2,1,1.5\n3,5,0.5\n4,4,1.5\n"
    ask(session, "configure", settings={"train_share": 10})
    assert upload(session, content, header=False)["scene"]["classes"] == ["0.5", "1.5"]
    assert list(session.run.estimator().classes_) == ["0.5", "1.5"]
    assert "header=False" in session.run.script()


def test_only_the_settings_of_training_keep_a_run_going():
    session = Session()
    ask(session, "train", epochs=1)
    assert ask(session, "configure", settings={"learning_rate": 0.1})["frame"]["position"] == 1
    assert ask(session, "configure", settings={"layers": [3]})["frame"]["position"] == 0


def test_the_output_map_agrees_with_the_points_on_it():
    session = Session()
    scene = ask(session, "configure", settings={"dataset": "blobs", "classes": 5})["scene"]
    session.run.train(100)
    codes = np.frombuffer(
        base64.b64decode(ask(session, "train", epochs=0)["frame"]["output_map"]), np.uint8
    )
    hues = codes.reshape(maps.OUTPUT_SIDE, -1) // maps.LEVELS
    across, down, classes = (np.array(scene["points"]) * [len(hues), len(hues), 1]).astype(int).T
    assert np.mean(hues[down, across] == classes) > 0.97


SETTINGS = st.fixed_dictionaries(
    {
        "dataset": st.sampled_from(["circle", "spiral", "hills"]),
        "classes": st.integers(2, 6),
        "layers": st.lists(st.integers(1, 8), max_size=6),
        "features": st.sampled_from([["x1"], ["x2", "x1_squared", "product"]]),
        "activation": st.sampled_from(["identity", "relu", "silu", "sigmoid"]),
        "loss": st.sampled_from(["log_loss", "squared_error"]),
        "optimiser": st.sampled_from(["sgd", "momentum", "adam"]),
        "learning_rate": st.sampled_from([0.01, 1, 10]),
        "l2": st.sampled_from([0, 10]),
        "dropout": st.sampled_from([0, 0.9]),
    }
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=15)
@given(SETTINGS)
def test_any_settings_give_replies_that_a_browser_can_read(chosen):
    session = Session()
    replies = [
        ask(session, "configure", settings=chosen),
        ask(session, "edit", layer=0, neuron=0, source=0, value=1000),
        *(ask(session, "train", epochs=3) for _ in range(2)),
        ask(session, "trace", point=None),
        NetworkClinic(session.run).signs(),
    ]
    for reply in replies:
        assert "error" not in json.loads(to_json(reply), parse_constant=pytest.fail)
