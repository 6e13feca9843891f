"""Undo, links, recovery and files, as the page asks for them."""

import base64
import json

import polars as pl
import pytest
from numpy.testing import assert_array_equal

from clearfit.playground import Run
from clearfit.playground.session import Session


def ask(session, type, **fields):
    reply = session.answer(json.dumps({"type": type, **fields}))
    assert "error" not in reply
    return reply


def change(session, continuing=False, **changes):
    return ask(session, "configure", settings=session.run.settings | changes, continuing=continuing)


def upload(session, text, **options):
    content = base64.b64encode(text.encode()).decode()
    return ask(session, "upload", name="data.csv", content=content, **options)["scene"]


def table(header, row, separator=","):
    return "\n".join(separator.join(map(str, cells)) for cells in [header, *map(row, range(40))])


PLAIN = table("abc", lambda i: (i * 7 % 40, i * 11 % 40, "xy"[i % 2]))


@pytest.fixture
def session():
    """With three epochs, and then a weight set by hand."""
    session = Session()
    for _ in range(3):
        ask(session, "train", epochs=1)
    ask(session, "edit", layer=0, neuron=1, source=0, value=7.5)
    return session


@pytest.mark.parametrize(
    "lose",
    [
        lambda session: ask(session, "reset"),
        lambda session: change(session, loss="squared_error"),
        lambda session: change(session, features=["x1"]),
        lambda session: ask(session, "open", settings={}),
        lambda session: upload(session, PLAIN),
        lambda session: [change(session, noise=n, continuing=n > 5) for n in (5, 10, 15)],
    ],
    ids=["reset", "loss", "input", "link", "file", "slider"],
)
def test_whatever_restarts_a_run_can_be_undone_and_redone(session, lose):
    script = session.run.script()
    lose(session)
    restarted = session.run.script()
    assert session.run.now.epoch == 0
    frame = ask(session, "undo")["frame"]
    assert (frame["weights"][0][1][0], session.run.script()) == (7.5, script)
    ask(session, "redo")
    assert session.run.script() == restarted


def test_history_that_was_rewound_past_and_dropped_comes_back(session):
    ask(session, "rewind", position=1)
    assert ask(session, "train", epochs=1)["frame"]["history"]["epoch"] == (0, 1, 2)
    assert ask(session, "undo")["frame"]["history"]["epoch"] == (0, 1, 2, 3, 3)


def test_a_link_starts_from_epoch_0_even_if_only_the_optimiser_differs(session):
    ask(session, "open", settings={"optimiser": "adam"})
    assert_array_equal(session.run.model.parameters, Run().model.parameters)


def test_the_journal_brings_a_run_back_on_a_new_server():
    old, journal = Session(), []
    for request in [
        lambda: ask(old, "train", epochs=1),
        lambda: change(old, optimiser="adam"),
        lambda: old.run.train(3000) or ask(old, "train", epochs=1),
        lambda: ask(old, "edit", layer=1, neuron=0, source=None, value=2),
        lambda: change(old, l2=0.001),
    ]:
        news = request()["journal"]
        journal[news["kept"] :] = news["added"]
    new = Session()
    reply = ask(new, "open", settings=old.run.first_settings.model_dump(), journal=journal)
    while new.run.now.epoch < 3002 or new.run.settings != old.run.settings:
        assert reply["busy"]
        reply = ask(new, "continue")
    assert (new.run.now.epoch, new.run.settings) == (3002, old.run.settings)
    assert_array_equal(new.run.model.parameters, old.run.model.parameters)


def test_a_column_chosen_for_another_role_trades_places():
    session = Session()
    upload(session, table("abcd", lambda i: (i * 7 % 40, i * 11 % 40, i * 3 % 40, i * 9 % 40)))
    for chosen, expected in [({"x2": "a"}, "bad"), ({"x1": "a"}, "abd"), ({"target": "b"}, "adb")]:
        settings = change(session, **chosen)["scene"]["settings"]
        assert settings["x1"] + settings["x2"] + settings["target"] == expected


@pytest.mark.parametrize("cells", [("1", "2"), ("note", "other")])
def test_nearly_empty_columns_are_not_chosen(cells):
    rare = dict(enumerate(cells))
    text = table("rabcs", lambda i: (rare.get(i, ""), i % 5, i % 7, "xy"[i % 2], rare.get(i, "")))
    settings = upload(Session(), text)["settings"]
    assert (settings["x1"], settings["x2"], settings["target"]) == ("a", "b", "c")


def test_titanic_opens_with_a_nearly_empty_last_column(shared_data):
    titanic = pl.read_csv(shared_data / "tables/titanic.csv")
    text = titanic.with_columns(Body=pl.when(pl.col("PassengerId") < 4).then("Fare")).write_csv()
    assert len(upload(Session(), text)["points"]) > 700


def test_a_date_that_can_be_read_in_two_ways_is_left_out():
    text = table("dabc", lambda i: (f"0{1 + i % 9}/0{1 + i % 7}/2020", i % 5, i % 7, "xy"[i % 2]))
    (note,) = upload(Session(), text)["notes"]
    assert note.startswith("Left out 'd'")
    assert " --" not in note


def test_the_page_can_settle_the_decimal_mark(tmp_path, monkeypatch):
    session = Session()
    text = table("mabc", lambda i: (f"{1 + i % 9},{100 + i}", i % 5, i % 7, "xy"[i % 2]), ";")
    assert "under Decimal mark" in upload(session, text)["notes"][0]
    upload(session, text, decimal=",")
    assert 9 < change(session, x1="m")["scene"]["axes"][0]["high"] < 10
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text(text)
    names = {}
    exec(session.run.script(), names)
    assert names["run"].now.test_loss == session.run.now.test_loss


def test_a_stray_cell_is_a_gap_with_a_note():
    scene = upload(Session(), PLAIN + "\n1o,3,x")
    assert len(scene["points"]) == 40
    assert "'1o' in line 42" in scene["notes"][0]
    assert " --" not in scene["notes"][0]


def test_the_trace_says_how_training_differs():
    session = Session()
    change(session, optimiser="adam", l2=0.01)
    update = ask(session, "trace", point=0)["stages"][-1]["html"]
    assert "Adam" in update
    assert "penalties" in update
