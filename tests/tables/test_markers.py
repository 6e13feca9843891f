"""Markers among numbers, codes for gaps, and whole numbers that are counts or ids."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from clearfit.errors import InputError
from clearfit.tables import ReadOptions, learn_encoder, read_like, read_table, read_target

RNG = np.random.default_rng(0)
AGES = RNG.integers(18, 90, 200).tolist()
LEVELS = RNG.normal(20, 3, 200).round(1).tolist()


@pytest.mark.parametrize("marker", ["<0.5", "ND", "12.5 p", "trace"])
@pytest.mark.parametrize("count", [50, 190, 900])
def test_any_share_of_markers_gets_the_question(marker, count):
    data = {"x": [*map(str, LEVELS), *[marker] * count]}
    table = read_table(data)
    with pytest.raises(InputError, match=f"'{marker}' in row 201.*--numeric"):
        learn_encoder(table, ["x"])
    with pytest.raises(InputError, match="row 201"):
        read_target(table["x"])
    for table in (read_table(data, numeric=["x"]), read_table(data, ReadOptions(missing=marker))):
        for found in (table, read_like(data, table.schema, ["x"])):
            np.testing.assert_array_equal(found["x"].values, LEVELS + [np.nan] * count)


@pytest.mark.parametrize("gap", [":", "*", "(X)", " kg", "null kg"])
def test_signs_for_no_value(gap):
    cells = [f"{x} kg" if "kg" in gap else str(x) for x in LEVELS]
    column = read_table({"x": cells + [gap] * 70})["x"]
    assert (column.doubt, column.gaps.sum()) == ("", 70)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (LEVELS, [-999] * 9),
        (LEVELS, [99999]),
        (LEVELS, [-200] * 9),
        (LEVELS, [999.9, -99.99]),
        (AGES, [998, 999, 999]),
        ([1, 2, 3, 4, 5] * 9, [-9, -9, -9, 99]),
        ([1000 * age for age in AGES], [-999]),
        (["2020-01-05", "2021-03-04", "2019-11-30"], ["9999-12-31", "1900-01-01"]),
        ([20200105, 20210304, 20191130], [99991231]),
    ],
)
def test_a_code_in_a_feature_is_a_gap(values, codes):
    table = read_table({"x": values + codes})
    clean = read_table({"x": values + [None] * len(codes)})
    assert table["x"].labels() == clean["x"].labels()
    assert "--missing none" in table.notes[0]
    assert read_like({"x": codes}, table.schema, ["x"])["x"].gaps.all()
    assert not read_table({"x": values + codes}, ReadOptions(missing="none"))["x"].gaps.any()


@pytest.mark.parametrize(
    "values",
    [
        [0] * 90 + [1000 + age for age in AGES],
        [*AGES, 99, 99, 99],
        [0] * 90 + [114, 2174, 5178, 7688, 15024, 41310, 99999, 99999, 99999],
        [9, 19, 29, 99] * 9,
        [-9, -8, -3, 0, 4, 12] * 9,
        [*AGES, -100, -100, -100],
        [0, 999] * 9,
        [1, 1, 2, 3, 5, 40, 230, 999],
        ["1970-01-01", "1971-01-01", "1972-01-01"],
    ],
)
def test_zeros_caps_and_prices_are_no_codes(values):
    assert not read_table({"x": values})["x"].gaps.any()


def test_a_code_in_the_target_stops_the_fit():
    data = {"y": [*LEVELS, -999.0, -999.0]}
    with pytest.raises(InputError, match=r"-999 in 2 rows.*--missing -999"):
        read_table(data, target="y")
    for missing, known in (([-999], 200), ("none", 202)):
        table = read_table(data, ReadOptions(missing=missing), target="y")
        assert read_target(table["y"]).known.sum() == known


def test_named_codes_hold_in_every_kind_of_column_and_are_remembered(write, small_blocks):
    rows = "2,5;a;13.01.2020\n" * 50 + "-1,0;Refused;01.01.2000\n"
    path = write("x;g;d\n" + rows * 2)
    table = read_table(path, ReadOptions(missing=["-1", "refused", "2000-01-01"]))
    for found in (table, read_like(path, table.schema, table.names)):
        assert all(found[name].gaps.nonzero()[0].tolist() == [50, 101] for name in "xgd")
    new = pl.DataFrame({"x": pl.Series([-1, 0.1, 7], dtype=pl.Float32)})
    found = read_like(new, table.schema, ["x"], ReadOptions(missing=0.1))
    assert found["x"].labels() == ["", "", "7"]


@pytest.mark.parametrize(("name", "years"), [("joined", range(1930, 2000)), ("dob", [1931, 2004])])
@pytest.mark.parametrize("pattern", [None, "%d/%m/%y"])
def test_two_digit_years_fall_in_the_right_century(name, years, pattern):
    data = {name: [f"{date(year, 6, 25):%d/%m/%y}" for year in years]}
    table = read_table(data, ReadOptions(date_format=pattern))
    assert table[name].labels() == [f"{year}-06-25" for year in years]
    new = read_like({name: ["25/06/31", "25/06/2031"]}, table.schema, [name])
    assert new[name].labels() == ["1931-06-25", "2031-06-25"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["2h 50m", "19h", "5m", "1 hr 2 mins"], [10200, 68400, 300, 3720]),
        (["0 days 01:10:00", "1 day, 0:00:01.5"], [4200, 86401.5]),
        (["9:05", "00:34.9"], [545, 34.9]),
        *(
            ([f"{n}.5 {unit}" for n in range(20)], [n + 0.5 for n in range(20)])
            for unit in ("m²", "kg/m3", "sq. ft", "minutes")
        ),
        (["1 year", *(f"{n} years" for n in range(2, 20))], list(range(1, 20))),
    ],
)
@pytest.mark.parametrize("copies", [1, 5])
def test_amounts_with_their_units(write, cells, numbers, copies):
    path = write("\n".join(["x,y", *(f'"{cell}",1' for cell in cells * copies)]))
    table = read_table(path)
    for found in (table, read_like(path, table.schema, ["x"])):
        assert found["x"].values.tolist() == numbers * copies


def test_numbers_with_flags_of_many_kinds_get_the_question():
    flags = ["", " p", "", " e", "", " b", " u", "", " be", " d", "", " ep", "", " s", "", ""]
    table = read_table({"x": [f"{n}.5{flags[n % 16]}" for n in range(160)]})
    assert "--numeric" in table["x"].doubt


def test_durations_and_times_of_day():
    data = {
        "y": ["1:54:00", "0:59:30"],
        "lap": ["59:30", "1:02:10"],
        "at": ["01:10 22 Mar", "9:00"],
    }
    table = read_table(data, target="y")
    for found in (table, read_like(data, table.schema, table.names)):
        assert [c.values.tolist() for c in found.columns.values()] == [
            [6840, 3570],
            [3570, 3730],
            [4200, 32400],
        ]
    assert [column.kind for column in table.columns.values()] == ["number", "number", "date"]


@pytest.mark.parametrize(
    ("name", "first", "rows", "task"),
    [
        ("stay", 0, [3541, 599, 176, 48, 20, 12, 5, 1, 4], "regression"),
        ("y", 0, [135, 270, 270, 180, 90, 36, 12, 3], "regression"),
        ("y", 0, [900, 90, 6], "regression"),
        ("n_rooms", 1, [50, 50, 50], "regression"),
        ("class", 0, [900, 90, 6], "classification"),
        ("y", 0, [50] * 10, "classification"),
        ("y", 0, [500, 300, 200], "classification"),
        ("y", 0, [500, 20, 300, 10], "classification"),
        ("quality", 3, [10, 53, 681, 638, 199, 18], "classification"),
        ("y", 1, [70, 76, 17, 13, 9, 29], "classification"),
    ],
)
def test_a_small_count_is_a_number_and_codes_are_classes(name, first, rows, task):
    target = read_target(read_table({name: np.repeat(first + np.arange(len(rows)), rows)})[name])
    assert target.task == task
    assert "--task" in target.reason


def used(columns):
    table = read_table({"z": RNG.normal(size=len(columns["y"]))} | columns, target="y")
    names = [name for name in table.names if name != "y"]
    rows = np.flatnonzero(np.arange(table.rows) % 5)
    return set(learn_encoder(table, names, rows).columns) - {"z"}


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [("temperature", 20, 100), ("week", 1, 52), ("day", 1, 800), ("Drehzahl", 1, 300)],
)
def test_a_measurement_that_takes_each_value_once_is_kept_where_it_predicts(name, first, last):
    x = np.arange(first, last + 1)
    noise = RNG.normal(size=len(x))
    for signal in (x / x.std(), np.cos(2 * np.pi * x / len(x))):
        assert used({name: x, "y": signal + 0.2 * noise}) == {name}
    assert not used({name: x, "y": noise})


@pytest.mark.parametrize("name", ["X", "case", "Unnamed: 0"])
def test_the_row_numbers_of_a_sorted_file_go(name):
    number, y = np.arange(1, 301), np.sort(RNG.normal(size=300))
    assert not used({name: number, "y": y})
    assert not used({name: number, "y": np.repeat(["b", "c", "a"], 100)})
    assert used({name: number, "area": y, "y": y + RNG.normal(size=300)}) == {"area"}


def test_indexes_with_repeats_and_ids_go():
    wide = RNG.choice(10**8, 300, replace=False) + 5 * 10**8
    twice = np.tile(np.arange(150), 2)
    columns = {"Unnamed: 0": twice, "index": twice, "PID": wide, "invoice_no": wide, "paid": wide}
    assert used(columns | {"y": wide / 1e8 + RNG.normal(size=300)}) == {"paid"}
