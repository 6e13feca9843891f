"""Files of many blocks, and new rows read the way that the training rows were."""

import subprocess
import sys
import warnings
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import clearfit
from clearfit.errors import InputError
from clearfit.tables import ReadOptions, read_chunks, read_like, read_table
from clearfit.tables.read.stream import concatenate

TRAINING = "code,area,sold,rate,y\n007,1200.5,13/01/2024,0.5,1\nA1,2,01/02/2024,0.25,2\n"
COLUMNS = ["code", "area", "sold", "rate"]


@pytest.fixture
def schema(write):
    return read_table(write(TRAINING, "training.csv"), target="y").schema


def row(table):
    return [column.labels()[0] for column in table.columns.values()]


@pytest.mark.parametrize(
    "content",
    [
        "code,area,sold,rate\n007,1234,03/04/2024,0.12\n",
        'extra,RATE,Sold,Area,Code\nx,12%,3 Apr 2024,"1,234",007\n',
        "code;area;sold;rate\n007;1.234;03.04.2024;0,12\n",
    ],
)
def test_one_row_in_any_dialect(write, schema, content):
    assert row(read_like(write(content), schema, COLUMNS)) == ["007", "1234", "2024-04-03", "0.12"]


def test_a_decimal_comma_is_remembered_only_for_the_same_dialect(write):
    schema = read_table(write("a;y\n1,5;2\n"), target="y").schema
    assert row(read_like(write("a;b\n1.234;x\n"), schema, ["a"])) == ["1234"]
    assert row(read_like(write("a,b\n1.234,x\n"), schema, ["a"])) == ["1.234"]
    assert row(read_like(write("a\n1,5\n"), schema, ["a"])) == ["1.5"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("code,area,y\nA1,2,3\n", "lacks 2 columns that the model needs: 'sold', 'rate'"),
        ("code,area,sold,rate\nA1,big,,1\n", "'area' has 'big' in line 2"),
        ("code,area,sold,rate\nA1,1,soon,1\n", "'sold' has 'soon' in line 2"),
        ("code;area;sold;rate\nA1;1,234;;1\n", "--decimal"),
    ],
)
def test_new_rows_that_do_not_fit(write, schema, content, message):
    with pytest.raises(InputError, match=message):
        read_like(write(content), schema, COLUMNS)


@pytest.mark.parametrize("content", ["7,8,x\n", "7,x\n", "column_3,column_1\nx,7\n"])
def test_a_model_trained_without_a_header(write, content):
    options = ReadOptions(header=False)
    schema = read_table(write("1,2,a\n3,4,b\n"), options, target="column_2").schema
    assert row(read_like(write(content), schema, ["column_1", "column_3"])) == ["7", "x"]


def test_names_that_are_numbers_need_no_option_at_prediction(write):
    path = write("2022,2023,2024\n1,2,3\n")
    schema = read_table(path, ReadOptions(header=True), target="2024").schema
    assert row(read_like(path, schema, ["2022", "2023"])) == ["1", "2"]


def test_every_row_keeps_its_place(write, schema):
    assert read_like(write('area\n\n1\n""\n2\n\n'), schema, ["area"])["area"].labels() == [
        "",
        "1",
        "",
        "2",
    ]
    assert read_like(pl.DataFrame({"area": [None, None]}), schema, ["area"]).rows == 2
    assert read_like(write("area,b\n"), schema, ["area"]).rows == 0


@pytest.mark.parametrize("dialect", [{}, {"separator": ";", "decimal_comma": True}])
def test_blocks_give_what_the_whole_file_gives(write, small_blocks, dialect):
    rng, rows = np.random.default_rng(0), 300
    frame = pl.DataFrame(
        {
            "id": [f"{n:04}" for n in range(rows)],
            "x": pl.Series(rng.normal(size=rows).round(3)).scatter([90, 250], None),
            "note": rng.choice(["a;b.", 'say "hi",\nthen go', "plain"], rows),
            "late": [*map(str, rng.integers(1, 4, rows - 2)), "4+", "4+"],
        }
    )
    path = write(frame.write_csv(null_value="NA", **dialect))
    table = read_table(path)
    assert len(list(read_chunks(path, table.schema, ["x"]))) > 10
    for found in (table, read_like(path, table.schema, table.names, verbatim=["id"])):
        np.testing.assert_array_equal(found["x"].values, frame["x"].to_numpy())
        assert all(found[name].labels() == frame[name].to_list() for name in ("note", "late"))
    assert found.verbatim["id"].equals(frame["id"])
    assert read_table(path, most_blocks=2).schema.formats["x"].kind == "number"


def test_late_cells_are_read_as_early_ones_would_be(write, small_blocks):
    table = read_table(write("a;d\n" + "1,5;01/02/2020\n" * 200 + "1.234;01/13/2020\n"))
    assert (table["a"].values[-1], table["d"].labels()[0]) == (1234, "2020-01-02")


@pytest.mark.parametrize(("line", "message"), [("3", "Line 203 "), ("x,1", "'x' in line 203")])
def test_a_late_fault_is_given_its_line(write, small_blocks, line, message):
    schema = read_table(write("a,b\n1.5,2\n")).schema
    with pytest.raises(InputError, match=message):
        read_like(write("a,b\n\n" + "1.5,2\n" * 200 + line + "\n1,2\n"), schema, ["a"])


def test_reading_needs_no_heavy_library():
    check = "import sys, clearfit.tables; print({'sklearn', 'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"


@pytest.mark.parametrize("spacing", ["", " "])
def test_an_empty_row_keeps_its_place_among_predictions(write, small_blocks, spacing):
    schema = read_table({"a": [1.5], "b": ["x"]}).schema
    row = f'2.5,{spacing}"x"\n'
    path = write("a,b\n" + row + ",\n\n" + row + ",\n" * 600 + row + ",\n" * 600)
    table = concatenate(list(read_chunks(path, schema, ["a"], keep_empty_rows=True)))
    assert table["a"].labels() == ["2.5", "", "2.5", *[""] * 600, "2.5"]
    assert table.notes[-1] == "Skipped 600 empty rows."


def test_a_spreadsheets_serial_numbers_are_dates_where_dates_are_expected(write):
    table = read_table(write("OrderDate,sales_to_date\n45322,45322\n45323.75,45000\n"))
    assert table["OrderDate"].labels() == ["2024-01-31", "2024-02-01 18:00:00"]
    assert table["sales_to_date"].kind == "number"
    schema = read_table({"sold": ["2020-01-01"]}).schema
    assert read_like({"sold": [45322]}, schema, ["sold"])["sold"].labels() == ["2024-01-31"]


@pytest.mark.parametrize(
    ("trained", "expected"),
    [([0.1, -0.2, 0.4, 0.3, 0.5, 1.5], "0.12"), ([0] * 20 + [10, 20], "12")],
)
def test_a_percentage_takes_the_scale_of_the_training_values(trained, expected):
    schema = read_table({"rate": trained}).schema
    assert read_like({"rate": ["12%"]}, schema, ["rate"])["rate"].labels() == [expected]


@pytest.mark.parametrize("percentages", [1, 300])
def test_late_percentages_among_fractions_are_refused(write, small_blocks, percentages):
    path = write("a,b\n" + "0.12,1\n" * 1001 + "12%,1\n" * percentages)
    with pytest.raises(InputError, match="a fraction or a percentage"):
        read_table(path)


@pytest.mark.parametrize("cells", [[1.125, "n/a"], [Decimal("1.125")], [np.float32(1.125)]])
def test_a_number_held_as_an_object_has_no_decimal_comma(write, cells):
    schema = read_table(write("a;b\n1,5;2\n")).schema
    assert read_like({"a": cells}, schema, ["a"])["a"].values[0] == 1.125


@pytest.mark.parametrize(("brand", "rows"), [("Total", 3), ("Esso", 2)])
def test_a_last_row_called_total_is_data_if_the_model_knows_that_level(write, brand, rows):
    lines = "".join(f"{[brand, 'Shell'][i % 2]},{i % 7},{i % 5}\n" for i in range(60))
    model = clearfit.fit(write("brand,pumps,y\n" + lines, "training.csv"), "y", model="ridge")
    new = write("brand,pumps,y\nShell,1,2\nShell,2,3\nTotal,3,5\n")
    with warnings.catch_warnings(action="ignore"):
        assert len(model.predict(new)) == model.evaluate(new)["rows"] == rows
