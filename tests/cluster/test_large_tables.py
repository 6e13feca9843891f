"""`fit` and `compare` on tables that are larger than `--memory`, and on a scheduler."""

import errno
import json
import socket

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import clearfit
from clearfit import InputError
from clearfit.cli.main import main

ROWS, LITTLE = 40_000, 0.009


@pytest.fixture(scope="module")
def sales():
    """Sorted by `size`. One shop is only in the last rows."""
    rng = np.random.default_rng(0)
    area, age, shop = rng.normal(100, 20, ROWS), rng.uniform(0, 50, ROWS), rng.integers(0, 4, ROWS)
    price = 3 * area - 0.05 * (age - 25) ** 2 + 10 * shop + rng.normal(0, 5, ROWS)
    frame = pl.DataFrame(
        {"area": area, "age": age, "shop": np.array(list("abcd"))[shop], "price": price}
    )
    late = pl.int_range(ROWS) >= ROWS - 300
    return frame.sort("price").with_columns(
        shop=pl.when(late).then(pl.lit("new")).otherwise("shop"),
        age=pl.when(pl.int_range(ROWS) % 50 > 0).then("age"),
    )


@pytest.fixture(scope="module")
def folder(sales, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sales")
    for part, rows in enumerate(sales.iter_slices(15_000)):
        rows.write_parquet(folder / f"part-{part}.parquet")
    (folder / "_SUCCESS").touch()
    return folder


@pytest.fixture(scope="module")
def classes(sales, tmp_path_factory):
    path = tmp_path_factory.mktemp("classes") / "classes.csv"
    labels = np.array(["low", "middle", "high"])[np.digitize(sales["price"], [270, 330])]
    sales.with_columns(price=labels).write_csv(path)
    return path


def test_the_final_fit_uses_every_row(sales, folder):
    options = {"model": "ridge", "test": sales[::40]}
    large = clearfit.fit(folder, "price", memory=LITTLE, **options)
    assert large.summary_["rows"] == large.summary_["train_rows"] == ROWS
    assert "random sample" in large.summary_["notes"][-1]
    whole = clearfit.fit(sales, "price", **options)
    np.testing.assert_allclose(large.predict(sales), whole.predict(sales), atol=0.5)


@pytest.mark.parametrize("model", ["logistic", "mlp"])
def test_a_sorted_csv_file_from_the_command_line(classes, model, tmp_path, capsys):
    words = ["fit", classes, "--target", "price", "--model", model, "--memory", LITTLE, "--json"]
    assert main([*map(str, words), "--out", str(tmp_path)]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["train_rows"] == pytest.approx(0.8 * ROWS, rel=0.05)
    assert summary["test"]["accuracy"] > {"logistic": 0.85, "mlp": 0.92}[model]
    predictions = clearfit.load(tmp_path / "model.clearfit").predict(classes)
    assert np.mean(predictions == pl.read_csv(classes)["price"].to_numpy()) == pytest.approx(
        summary["test"]["accuracy"], abs=0.03
    )


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({}, "random"),
        ({"time": "area"}, "chronological"),
        ({"group": "shop"}, "grouped"),
        ({"group": "shop", "time": "area"}, "chronological"),
    ],
)
def test_every_split_holds_rows_out(folder, options, kind):
    summary = clearfit.fit(folder, "price", model="ridge", memory=LITTLE, **options).summary_
    assert summary["split"] == kind
    assert 0.6 * ROWS < summary["train_rows"] < 0.9 * ROWS
    assert summary["train_rows"] + summary["test_rows"] == summary["fitted_rows"] == ROWS


def test_weights_exposures_and_text_count_as_in_memory(tmp_path):
    rng, rows = np.random.default_rng(0), 12_000
    x, years, w = rng.normal(size=rows), rng.uniform(0.5, 2, rows), rng.integers(0, 4, rows)
    words = rng.choice([f"word{letter}" for letter in "abcdefgh"], (rows, 2))
    rate = np.exp(np.where(w > 2, x, -x) / 2 + (words == "worda").any(axis=1))
    note = [" ".join(pair) for pair in words]
    table = pl.DataFrame(
        {"x": x, "note": note, "years": years, "w": w, "y": rng.poisson(years * rate)}
    )
    table.write_parquet(path := tmp_path / "claims.parquet")
    options = {"model": "ridge", "weight": "w", "exposure": "years", "text": "note"}
    large, whole = (clearfit.fit(path, "y", memory=memory, **options) for memory in (0.006, None))
    assert "random sample" in large.summary_["notes"][-1]
    assert large.summary_["fitted_rows"] == np.count_nonzero(w)
    # The two penalties were tuned on different rows.
    assert np.abs(large.predict(table) / whole.predict(table) - 1).mean() < 0.02
    assert w @ large.predict(table) == pytest.approx(w @ table["y"].to_numpy())
    table.with_columns(table["w"].clone().scatter(9000, -1)).write_parquet(path)
    with pytest.raises(InputError, match="'w' is negative in row 9001 "):
        clearfit.fit(path, "y", memory=0.006, **options)


def test_a_full_temporary_folder_is_named(folder, tmp_path, monkeypatch, capsys):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("joblib.dump", full_disk)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    words = ["fit", folder, "--target", "price", "--memory", LITTLE, "--out", tmp_path / "out"]
    assert main(list(map(str, words))) == 1
    message = "".join(capsys.readouterr().err.split())
    assert f"{tmp_path}/clearfit-" in message
    assert "TMPDIR" in message


def test_a_dask_frame(folder):
    model = clearfit.fit(dd.read_parquet(folder), "price", model="ridge", memory=LITTLE)
    assert model.summary_["rows"] == ROWS
    assert model.summary_["test"]["r2"] > 0.95


def test_a_scheduler_gives_the_same_models(cluster, sales, classes):
    address = cluster.scheduler_address
    for data, options in (
        (sales[::40], {"model": "ridge"}),
        (classes, {"model": "logistic", "memory": LITTLE, "refit": False}),
    ):
        here, there = (clearfit.fit(data, "price", scheduler=a, **options) for a in (None, address))
        assert there.summary_["test"] == pytest.approx(here.summary_["test"])


def test_compare_spreads_its_folds(client, sales):
    options = {"models": ["ridge"], "curves": ["penalty"]}
    here = clearfit.compare(sales[::40], "price", **options)
    with pytest.importorskip("distributed").get_task_stream(client) as tasks:
        there = clearfit.compare(
            sales[::40], "price", scheduler=client.scheduler.address, **options
        )
    assert there["ridge"].folds == pytest.approx(here["ridge"].folds)
    assert len(tasks.data) > 10


def test_compare_samples_a_large_table(folder):
    comparison = clearfit.compare(folder, "price", models=["ridge"], memory=LITTLE)
    assert f"of the {ROWS:,} rows" in str(comparison)


def test_a_scheduler_that_does_not_answer(sales):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            clearfit.fit(sales, "price", scheduler=address)


def test_without_the_extra(folder, monkeypatch):
    monkeypatch.setattr("clearfit.cluster.connection.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install \"\.\[dask\]\""):
        clearfit.fit(folder, "price", memory=LITTLE)


def test_rows_kept_for_their_rare_targets_do_not_bend_the_scores(sales):
    rng = np.random.default_rng(0)
    counts = sales.with_columns(price=np.rint(rng.exponential(40, ROWS)))
    model = clearfit.fit(dd.from_pandas(counts.to_pandas()), "price", model="ridge", memory=LITTLE)
    assert model.baseline == pytest.approx(40, rel=0.02)
    for side in ("train", "test", "baseline"):
        assert model.summary_[side]["rmse"] == pytest.approx(40, rel=0.15)


def test_what_the_sample_misses_is_still_learned_and_counted(sales, tmp_path):
    row = pl.int_range(ROWS)
    label = pl.when(pl.col("price") > 300).then(pl.lit("high")).otherwise(pl.lit("low"))
    # The first rows are the latest, and so are held out.
    is_rare = (row < 10) | (row % 4000 == 3999)
    sales.with_columns(
        price=pl.when(is_rare)
        .then(pl.lit("rare"))
        .when(row % 4 == 0)
        .then(pl.lit("?"))
        .otherwise(label),
        refund=(row % 10_000 == 9_001) * 2.5,
        time=-row,
    ).write_csv(tmp_path / "rare.csv")
    options = {"model": "logistic", "memory": LITTLE, "time": "time"}
    summary = clearfit.fit(tmp_path / "rare.csv", "price", **options).summary_
    assert summary["classes"] == ["high", "low", "rare"]
    assert "refund" in summary["numeric"]
    assert summary["rows_without_target"] == ROWS / 4 - 3


def test_the_test_scores_are_those_of_all_the_test_rows(sales):
    frame = sales.with_columns(time=np.random.default_rng(0).permutation(ROWS)).sort("time")
    lazy = dd.from_pandas(frame.to_pandas(), npartitions=3)
    model = clearfit.fit(lazy, "price", model="ridge", memory=LITTLE, time="time", refit=False)
    held_out = frame[model.summary_["train_rows"] :]
    assert model.summary_["test_rows"] == len(held_out)
    assert model.summary_["test"] == pytest.approx(model.evaluate(held_out)["test"])
    np.testing.assert_allclose(model.predict(lazy), model.predict(frame))
