"""New rows that are unlike the training rows are named, and sound ones are not."""

import numpy as np
import polars as pl
import pytest

from clearfit.tables import learn_encoder, read_like, read_table
from clearfit.tables.encode.drift import Watch


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "amount": rng.gamma(5, 200, rows).round(2),
            "income": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(5, 1, rows)),
            "wealth": rng.pareto(1.2, rows),
            "gain": np.where(rng.random(rows) < 0.9, 0, rng.lognormal(8, 1.5, rows)),
            "claims": rng.poisson(0.3, rows),
            "score": rng.normal(size=rows),
            "job": rng.choice(["fixed", "freelance", "none"], rows, p=[0.6, 0.3, 0.1]),
            "street": np.char.add("s", (rng.zipf(1.3, rows) % 5000).astype(str)),
            "day": (rng.integers(18_000, 19_000, rows)).astype("datetime64[D]"),
        }
    )


def watcher(frame, time=None):
    table = read_table(frame)
    encoder = learn_encoder(table, table.names)

    def findings(*chunks):
        watch = Watch(encoder, time)
        for chunk in chunks:
            watch.see(read_like(chunk, table.schema, encoder.columns))
        return watch.findings()

    return findings


@pytest.fixture(scope="module")
def findings():
    return watcher(loans(3_000, 0))


@pytest.mark.parametrize("trained", [30, 300, 30_000])
def test_sound_rows_raise_no_alarm(trained):
    findings = watcher(loans(trained, trained))
    for seed, rows in enumerate([*[1] * 10, *[5, 12, 40, 500] * 3, 100_000]):
        assert findings(loans(rows, seed)) == []


@pytest.mark.parametrize(
    ("change", "rows", "words"),
    [
        (pl.col("amount") * 100, 1, "far outside its training range"),
        (pl.col("amount") * 100, 500, "in 500 of 500 rows"),
        (pl.col("amount") / 100, 500, "has left its training range"),
        (pl.col("income") * 100, 5_000, "has left its training range"),
        (pl.col("score") + 1.2, 500, "has moved"),
        (pl.col("score") * 0, 500, "has moved"),
        (pl.col("income") * np.nan, 20, "is blank in 20 of 20 rows, against 1"),
        (pl.col("job").str.head(0), 500, "is blank in 500 of 500 rows"),
        (pl.col("street") + "x", 500, "unknown levels in 500 of 500 rows"),
        (pl.lit("none").alias("job"), 500, "it is 'none' in 500 of 500 rows"),
    ],
)
def test_a_changed_column_is_named(findings, change, rows, words):
    (found,) = findings(loans(rows, 1).with_columns(change))
    assert found.columns == [change.meta.output_name()]
    assert words in found.message
    assert found.code == "drift" or rows == 1


@pytest.mark.parametrize(
    ("column", "value"),
    [("score", -999), ("wealth", -999), ("amount", 99999), ("amount", 2e5), ("day", 2_932_896)],
)
def test_a_stray_value_is_named_with_its_row(findings, column, value):
    second = loans(5_000, 2)
    second[6, column] = pl.Series([value]).cast(second[column].dtype)[0]
    (found,) = findings(loans(100, 1), second)
    assert (found.code, found.columns) == ("suspect_values", [column])
    assert "in 1 of 5,100 rows (row 107)" in found.message


def test_a_slice_of_a_sorted_file_is_sound():
    ordered = loans(3_000, 0).sort("job", "amount")
    findings = watcher(ordered)
    assert findings(ordered.head(60)) == findings(ordered.tail(60)) == []
    assert findings(ordered.head(60).with_columns(pl.col("amount") * 100))


def test_time_runs_on():
    rng, day = np.random.default_rng(0), np.arange(2_000)
    heat = np.sin(day / 58) + rng.normal(0, 0.2, len(day))
    frame = pl.DataFrame({"day": day.astype("datetime64[D]"), "year": day // 365, "heat": heat})
    assert watcher(frame[:1_400], "day")(frame[1_900:1_930]) == []
    (found,) = watcher(frame[:1_400])(frame[1_900:1_930])
    assert found.columns == ["year"]


def test_an_unseen_level_is_noted_once():
    table = read_table({"colour": ["red", "blue"] * 5})
    watch = Watch(learn_encoder(table, ["colour"]))
    chunks = [read_like({"colour": [c]}, table.schema, ["colour"]) for c in ("?", "pink", "grey")]
    for chunk in chunks:
        watch.see(chunk)
    assert [len(chunk.notes) for chunk in chunks] == [0, 1, 0]
    assert "'pink'" in chunks[1].notes[0]


def test_distance_is_in_standard_deviations_beyond_the_range():
    table = read_table({"x": [0.5, 2.5] * 5, "t": [1.5, 3.5] * 5})
    encoder = learn_encoder(table, table.names)
    rows = read_like({"x": [1, 4.5, -3.5, None], "t": [2, 2, 9.5, 2]}, table.schema, table.names)
    assert encoder.distance(rows).tolist() == [0, 2, 6, 0]
    assert encoder.distance(rows, without=["t"]).tolist() == [0, 2, 4, 0]
