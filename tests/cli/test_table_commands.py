import errno
import io
import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import clearfit
from clearfit.cli.main import main
from clearfit.cli.terminal import notices

PROGRAM = [sys.executable, "-c", "import sys, clearfit.cli.main as m; sys.exit(m.main())"]
LABELS = ["=1+1", "plain", "-2"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A table, with a model of its `price` and one of its `kind`."""
    folder = tmp_path_factory.mktemp("commands")
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    kind = np.array(LABELS)[np.digitize(x + 0.3 * noise[::-1], [-0.5, 0.5])]
    key = [f"{i:04}" for i in range(199)] + ["@cmd"]
    table = pl.DataFrame({"key": key, "x": x, "kind": kind, "price": 3 * x + noise})
    table.write_csv(folder / "data.csv")
    for target, model in [("price", "ridge"), ("kind", "logistic")]:
        clearfit.fit(folder / "data.csv", target, model=model, out=folder / target)
    return folder


@pytest.fixture
def run(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)

    def run(*words):
        return main([str(word) for word in words]), *capsys.readouterr()

    return run


def test_fit_prints_one_json_object_and_never_overwrites_unasked(run):
    command = "fit", "data.csv", "--target", "price", "--model", "ridge"
    status, output, _ = run(*command, "--json", "--drop", "kind")
    summary = json.loads(output)
    assert (status, summary["rows"], summary["numeric"]) == (0, 200, ["x"])
    assert set(summary["dropped"]) == {"key", "kind"}
    assert list(summary["test"]) == list(summary["baseline"]) == ["rmse", "mae", "r2"]
    first = Path("data-model/model.clearfit").read_bytes()
    status, output, _ = run(*command)
    assert "regression of 'price'" in output
    assert "baseline" in output
    assert Path("data-model/model.clearfit").read_bytes() == first
    assert sorted(os.listdir("data-model-2")) == ["model.clearfit", "report.html"]


def test_predict_and_evaluate_agree(run):
    _, output, _ = run("predict", "price/model.clearfit", "data.csv", "--interval", 0.8)
    written, price = (
        pl.read_csv(io.StringIO(output)),
        pl.read_csv("data.csv", columns=["price"])["price"],
    )
    assert written.columns == ["prediction", "lower", "upper"]
    assert 0.7 < ((written["lower"] < price) & (price < written["upper"])).mean() < 0.9
    scores = json.loads(run("evaluate", "price", "data.csv", "--json")[1])["test"]
    assert scores["mae"] == pytest.approx((written["prediction"] - price).abs().mean())
    assert "recall" in run("evaluate", "kind", "data.csv")[1]


def test_labels_and_ids_stay_text(run):
    assert run("predict", "kind", "data.csv", "--id", "key", "--out", "out.csv")[0] == 0
    written = pl.read_csv("out.csv", infer_schema=False)
    assert written.columns == ["key", "prediction", *(f"probability_{c}" for c in sorted(LABELS))]
    assert set(written["prediction"]) == {"'=1+1", "plain", "-2"}
    assert (written["key"][1], written["key"][-1]) == ("0001", "'@cmd")


def test_a_threshold_decides_the_positive_class(run):
    _, output, _ = run("predict", "kind", "data.csv", "--positive", "PLAIN", "--threshold", 0.1)
    written = pl.read_csv(io.StringIO(output))
    assert ((written["prediction"] == "plain") == (written["probability_plain"] >= 0.1)).all()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv --target y", "absent.csv"),
        ("fit data.csv --target prise", "price"),
        ("fit empty.csv --target y", "empty"),
        ("fit data.csv --target price --out data.csv", "must be a folder"),
        ("fit data.csv", "--target"),
        ("predict absent.clearfit data.csv", "absent.clearfit"),
        ("predict data.csv data.csv", "not a clearfit model"),
        ("predict price partial.csv", "'x'"),
        ("predict price data.csv --out data.csv", "overwrite"),
        ("predict price data.csv --out price/model.clearfit", "overwrite"),
        ("predict price data.csv --out absent/out.csv", "absent/out.csv"),
        ("predict price data.csv --positive a", "classification model"),
        ("predict kind data.csv --interval 0.9", "regression model"),
        ("predict kind data.csv --threshold 0.2", "needs --positive"),
        ("predict kind data.csv --positive other", "'plain'"),
    ],
)
def test_a_mistake_gets_a_short_message_and_status_2(run, command, message):
    Path("empty.csv").write_text("")
    Path("partial.csv").write_text("key,kind\n1,plain\n")
    status, output, errors = run(*command.split())
    assert (status, output) == (2, "")
    assert message in errors.replace('"', "'")
    assert len(errors) < 400


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [(OSError(errno.ENOSPC, "No space left"), 1, "No space left"), (KeyboardInterrupt(), 130, "")],
)
def test_a_failed_run_leaves_the_earlier_files_whole(run, monkeypatch, failure, status, message):
    before = {path: path.read_bytes() for path in Path("price").iterdir()}
    outcomes = iter([None, failure])

    def fail_on_the_second_file(descriptor):
        if outcome := next(outcomes, None):
            raise outcome

    monkeypatch.setattr(os, "fsync", fail_on_the_second_file)
    result = run("fit", "data.csv", "--target", "price", "--model", "lasso", "--out", "price")
    assert result[0] == status
    assert message in result[2]
    assert {path: path.read_bytes() for path in Path("price").iterdir()} == before


def test_compiling_is_announced_once(capsys):
    with notices():
        for kernel in ("first", "second"):
            logging.getLogger("clearfit.compile").info("Compiling %s", kernel)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Compiling for this processor")


def test_a_closed_pipe_ends_predict_quietly(folder):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*PROGRAM, "predict", folder / "kind", folder / "data.csv"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [("--help", ["numpy", "rich"]), ("predict price data.csv", ["sklearn", "numba", "scipy"])],
)
def test_light_commands_import_nothing_heavy(folder, command, unwanted):
    imported = f"{set(unwanted)} & set(sys.modules)"
    check = f"import sys, clearfit.cli.main as m; sys.exit(m.main() or {imported} or 0)"
    words = [sys.executable, "-c", check, *command.split()]
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_the_demo_beats_its_baseline(run):
    assert run("demo")[0] == 0
    summary = clearfit.load("clearfit-demo/model.clearfit").summary_
    assert summary["rows"] == 442
    assert summary["test"]["rmse"] < 0.85 * summary["baseline"]["rmse"]
    assert Path("clearfit-demo/report.html").stat().st_size > 0
    Path("diabetes.csv").write_text("mine")
    assert (run("demo", "--out", ".")[0], Path("diabetes.csv").read_text()) == (2, "mine")


@pytest.mark.parametrize("command", ["predict price data.csv --out", "export price --onnx"])
def test_an_output_replaces_neither_a_table_nor_a_model(folder, tmp_path, monkeypatch, command):
    monkeypatch.chdir(folder)
    for source in (folder / "data.csv", folder / "kind" / "model.clearfit"):
        copy = tmp_path / source.name
        copy.write_bytes(source.read_bytes())
        assert main([*command.split(), str(copy)]) == 2
        assert copy.read_bytes() == source.read_bytes()
    assert [main([*command.split(), str(tmp_path / "again")]) for _ in range(2)] == [0, 0]


def test_a_fit_does_not_wait_for_scikit_learn_to_load(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    pl.DataFrame({"x": x, "y": x + rng.normal(size=80)}).write_csv(tmp_path / "t.csv")
    code = (
        "import sys; from clearfit.cli.main import main; "
        "assert main(['fit', 't.csv', '--target', 'y', '--model', 'linear', '--out', 'o']) == 0; "
        "assert not {'sklearn', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
