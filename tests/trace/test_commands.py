import json

import numpy as np
import polars as pl
import pytest

import clearfit
from clearfit.cli.main import main
from clearfit.trace.exercise import make_exercise
from clearfit.trace.notation import as_latex, number


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(arguments), *capsys.readouterr())


@pytest.fixture
def network_file(tmp_path, textbook):
    path = tmp_path / "net.json"
    path.write_text(json.dumps(vars(textbook), default=np.ndarray.tolist))
    return str(path)


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("text", "∂f/∂x ="),
        ("markdown", "```mermaid"),
        ("latex", r"\begin{document}"),
        ("html", "<svg"),
    ],
)
def test_an_expression_in_each_format(run, format, expected):
    status, out, _ = run("trace", "x**2*y + y + 2", "x=3", "y=4", "--format", format)
    assert status == 0
    assert expected in out
    assert "42" in out


def test_an_expression_may_start_with_a_minus(run):
    assert "= −3" in run("trace", "-x*y", "x=3", "y=1")[1]


def test_a_network_is_described_or_traced(run, network_file):
    assert "9 parameters" in run("trace", "--network", network_file)[1]
    assert "0.274811" in run("trace", "--network", network_file, "x=0.05,0.1", "y=0.01")[1]


def test_a_saved_model_is_traced(run):
    clearfit.save(clearfit.Ridge(alpha=1e-12).fit([[0], [1], [2]], [1, 3, 5]), "line.clearfit")
    assert "2·3 + 1 = 7" in run("trace", "--network", "line.clearfit", "x=3", "y=6")[1]


@pytest.mark.parametrize(
    ("kind", "notice"), [("linear", "starting with width"), ("mlp", "network 1 of")]
)
def test_a_table_model_is_described_behind_its_encoder(run, kind, notice):
    width, noise = np.random.default_rng(0).normal(size=(2, 60))
    table = pl.DataFrame({"width": width, "price": width + noise})
    clearfit.save(clearfit.fit(table, target="price", model=kind), "table.clearfit")
    status, out, error = run("trace", "--network", "table.clearfit")
    assert (status, "parameters" in out, notice in error) == (0, True, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["trace"], "Give an expression"),
        (["trace", "x", "+", "1"], "needs quotes"),
        (["trace", "x", "x=1", "x=2"], "twice"),
        (["trace", "log(x)", "x=-1"], "above 0"),
        (["trace", "--network", "net.json", "x=1,2"], "Add y="),
        (["trace", "--network", "net.json", "rate=1"], "not rate"),
        (["trace", "--network", "absent.json"], "absent.json"),
        (["trace", "--network", __file__], "neither JSON"),
        (["exercise", "--layers", "2,many"], "whole numbers"),
        (["exercise", "--layers", "2,500,1"], "from 1 to 8"),
        (["exercise", "--activation", "step"], "one of"),
    ],
)
def test_mistakes_get_a_short_message(run, network_file, arguments, cause):
    status, out, error = run(*arguments)
    assert (status, out) == (2, "")
    assert cause in error


def test_an_exercise_is_seeded_and_its_answers_are_apart(run, tmp_path):
    for folder, seed in ("a", "7"), ("b", "7"), ("c", "8"):
        assert run("exercise", "--layers", "2,2,1", "--seed", seed, "--out", folder)[0] == 0
    first, same, other = ((tmp_path / folder / "worksheet.md").read_text() for folder in "abc")
    assert first == same != other
    loss = as_latex(number(make_exercise([2, 2, 1], 7).trace.loss))
    assert loss in (tmp_path / "a/answer-key.md").read_text()
    assert loss not in first


def test_a_worksheet_that_was_written_in_is_kept(run, tmp_path):
    (tmp_path / "worksheet.md").write_text("my answers")
    assert run("exercise", "--out", ".")[0] == 2
    assert (tmp_path / "worksheet.md").read_text() == "my answers"


@pytest.mark.parametrize("seed", range(5))
def test_a_relu_exercise_has_something_to_send_back(seed):
    assert make_exercise([2, 1, 1, 1], seed, "relu").trace.weight_gradients[0].any()
