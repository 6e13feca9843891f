"""Other formats and dialects give the table of the clean file, or are named for what they are."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from datetime import timedelta, timezone

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from clearfit.errors import InputError
from clearfit.tables import ReadOptions, read_like, read_table
from clearfit.tables.read import formats
from clearfit.tables.read.size import size_in_memory

FRAME = pl.DataFrame({"item": ["pipe", "nut", "bolt"], "x": [1.5, 20.0, 3.0], "y": [4, 5, 60]})
CSV = FRAME.write_csv().encode()


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def written(method):
    getattr(FRAME, method)(data := io.BytesIO())
    return data.getvalue()


FORMS = {
    "zip": zipped({"a/t.csv": CSV, "README.txt": "Sales", "__MACOSX/a/._t.csv": "x"}),
    "zipped Parquet": zipped({"t.parquet": written("write_parquet")}),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "JSON Lines": written("write_ndjson"),
    "packed JSON Lines": gzip.compress(written("write_ndjson")),
    "JSON": written("write_json"),
    "wrapped JSON": b'{\n "count": 3,\n "data": %s\n}' % written("write_json"),
    "Arrow": written("write_ipc"),
    "Arrow stream": written("write_ipc_stream"),
    "spaces": "item x y\n pipe   1.5  4 \n nut   20.0  5\n bolt   3.0 60\n",
    "spaces and tabs": 'item x y\n"pipe"\t1.5   4\n"nut"\t20.0  5\n"bolt"\t3.0   60\n',
    "row names": '"item"\t"x"\t"y"\n"1"\tpipe\t1.5\t4\n"2"\tnut\t20\t5\n"7"\tbolt\t3\t60\n',
    "R's defaults": '"item" "x" "y"\n"1" "pipe" 1.5 4\n"2" "nut" 20 5\n"3" "bolt" 3 60\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_what_fit_reads_predict_reads(write, form):
    path = write(FORMS[form])
    table = read_table(path, target="y")
    for found in (table, read_like(path, table.schema, FRAME.columns)):
        assert found["item"].labels() == FRAME["item"].to_list()
        assert all(found[name].values.tolist() == FRAME[name].to_list() for name in "xy")
    assert 8 < size_in_memory(path) < 10_000


@pytest.mark.parametrize(
    ("rows", "items"),
    [
        ('a,1\n",2\nb,3\n",4\n', ["a", '"', "b", '"']),
        ('a,1\n",2\n",4\n', ["a", '"', '"']),
        ('a,1\n",2\nb,3\n', ["a", '"', "b"]),
        ('"big,1\nb,2\n5",3\n', ['"big', "b", '5"']),
        ('"Best" valve,1\n"a, b",2\n', ['"Best" valve', "a, b"]),
        ('"a \\"b\\", c",1\n"5\\"",2\n"d",3\n', ['a "b", c', '5"', "d"]),
        ('"a \\"b\\"",1\n', ['a "b"']),
        ('"C:\\",1\n', ["C:\\"]),
        ('"Dear Ann,\nhello, and\nbye",1\n', ["Dear Ann,\nhello, and\nbye"]),
        ("x^2,1\nb,2\n", ["x^2", "b"]),
    ],
)
def test_quotes_swallow_no_rows(write, rows, items):
    table = read_table(write("PAR1,y\n" + rows), target="y")
    assert table["PAR1"].labels() == items


def test_aligned_cells_may_hold_spaces_and_one_column_stays_one(write):
    table = read_table(write("home town   y\nNew York    1\nBern        2\nLa Paz      3\n"))
    assert table["home town"].labels() == ["New York", "Bern", "La Paz"]
    assert read_table(write("full name\nAnn Lee\nBo Ek\n")).names == ["full name"]
    assert read_table(write("address\n1 High\n2 Low\n")).names == ["address"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<stata_dta><header>", "a Stata file.*read_stata"),
        (b"\x72\x02\x01\x00\x03\x00", "a Stata file"),
        (b"$FL2@(#) SPSS", "an SPSS file"),
        (bytes(12) + b"\xc2\xea\x81\x60", "a SAS file"),
        (b"% Iris\n\n@RELATION iris\n", "an ARFF file"),
        (b"\x89PNG\r\n", "a picture"),
        (zipped({"t.dta": b"<stata_dta>"}), "a Stata file"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "'a.csv', 'b.csv', and not one table"),
        (b'{"x": 1}\n{"x": \n', "not a readable JSON Lines"),
        (b'{"x": {"0": 1, "1": 2}}', 'no list of rows.*orient="records"'),
        (b'{"a": [{"x": 1}], "b": [{"x": 2}]}', r"several lists of rows \('a', 'b'\)"),
    ],
)
def test_other_formats_are_named(write, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write(content))


@pytest.mark.parametrize("form", ["[%s,\n%s]", "%s\n%s"])
def test_the_nan_of_pythons_json_is_a_gap(write, form):
    table = read_table(write(form % ('{"x": NaN, "t": "a \\"NaN"}', '{"x": 2.5, "t": NaN}')))
    assert table["x"].labels() == ["", "2.5"]
    assert table["t"].labels() == ['a "NaN', ""]


def test_a_zip_is_held_to_the_limit(write, monkeypatch):
    monkeypatch.setattr(formats, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(InputError, match="Too many bytes in unpacked"):
        read_table(write(FORMS["zip"]))


def test_the_options_of_the_fit_are_used_or_recalled(write):
    path = write("a:y\nné:1\n")
    schema = read_table(path, ReadOptions(separator=":"), target="y").schema
    assert read_like(path, schema, ["a"])["a"].labels() == ["né"]
    assert read_like(write("b,a\n1,x\n"), schema, ["a"])["a"].labels() == ["x"]
    path = write("a,y\nné,1\n".encode("mac_roman"))
    schema = read_table(path, ReadOptions(encoding="mac_roman"), target="y").schema
    with pytest.raises(InputError, match="was read with --encoding mac_roman"):
        read_like(path, schema, ["a"])


def test_times_with_an_offset(tmp_path):
    zone = timezone(timedelta(hours=5, minutes=30))
    frame = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=1, tz=zone), "y": 1})
    frame.to_parquet(path := tmp_path / "a.parquet")
    for source in (frame, frame.set_index("t"), path):
        assert read_table(source)["t"].labels() == ["2019-12-31 18:30:00"]


def test_periods_in_parquet(tmp_path):
    steps = ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-MON", "W-WED", "W-SAT", "D", "h", "min"]
    frame = pd.DataFrame({s: pd.PeriodIndex(["2020-05-06", None], freq=s) for s in steps})
    frame.to_parquet(path := tmp_path / "a.parquet")
    table = read_table(path)
    for step in steps:
        assert table[step].labels() == [f"{frame[step][0].start_time:%Y-%m-%d}", ""], step


def test_a_workbook_that_counts_from_1904(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx", {"date_1904": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["start", "order_date"])
        sheet.write_column(1, 0, [0.25, 0.5], book.add_format({"num_format": "hh:mm"}))
        sheet.write_column(1, 1, [42369, 42370])
    table = read_table(path)
    for found in (table, read_like(path, table.schema, table.names)):
        assert found["start"].values.tolist() == [6 * 3600, 12 * 3600]
        assert found["order_date"].labels() == ["2020-01-01", "2020-01-02"]


FORKING = """
import multiprocessing, sys
import numpy as np, pandas as pd
import clearfit

x = np.random.default_rng(0).normal(size=200)
frame = pd.DataFrame({"x": x, "n": np.arange(200) % 7, "g": ["a", "b"] * 100, "y": x + x**2})
frame.to_csv(path := sys.argv[1], index=False)
text = clearfit.fit(frame, "y", model="ridge")
numbers = clearfit.fit(frame.drop(columns="g"), "y", model="ridge")
jobs = [
    lambda: numbers.predict(pd.concat([frame] * 500)),
    lambda: numbers.predict(path),
    lambda: text.predict(frame),
    lambda: clearfit.fit(path, "y", model="ridge"),
    lambda: clearfit.fit(frame.drop(columns="g"), "y", model="ridge"),
]

def run(job):
    try:
        return len(jobs[job]())
    except RuntimeError as error:
        return "spawn" in str(error)

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(run, range(len(jobs))).get(30))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_gives_a_result_or_names_the_remedy(tmp_path):
    command = [sys.executable, "-c", FORKING, tmp_path / "t.csv"]
    assert subprocess.check_output(command, text=True) == "[100000, True, True, True, True]\n"
