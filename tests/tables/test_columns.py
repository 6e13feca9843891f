"""What each column is taken to hold, and what the target becomes."""

import numpy as np
import polars as pl
import pytest

from clearfit.errors import InputError
from clearfit.tables import class_indices, learn_encoder, read_table, read_target

MEASURES = [f"{n}.5" for n in range(30)]


def column(cells, **arguments):
    return read_table({"x": cells}, **arguments)["x"]


@pytest.mark.parametrize("word", ["?", "NA", "#N/A", "", " n/a ", "null", "-", "#DIV/0!", "NaN"])
def test_a_gap_word_leaves_a_column_numeric(word):
    np.testing.assert_array_equal(column(["1", word, "2.5"]).values, [1, np.nan, 2.5])


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "EU", "None"],
        ["01234", "90210", "10001"],
        ["12345678901234567", "12345678901234568"],
        ["1", "2", "3", "4+"] * 9,
        ["2WD", "4WD"],
        ["1.2.10", "1.3.11"],
        ["18-24", "25-34"],
    ],
)
def test_text_that_resembles_values_stays_text(cells):
    assert column(cells).kind == "text"
    assert column(cells).labels() == cells


def test_accounting_zeros_and_short_years():
    assert column(["$5", " $ -  ", "$(6)"]).labels() == ["5", "0", "-6"]
    assert column(["13/02/65", "1-Jan-49"]).labels() == ["1965-02-13", "2049-01-01"]


def test_a_unit_beside_every_number():
    assert column([f"{cell} kg" for cell in MEASURES]).labels() == MEASURES


@pytest.mark.parametrize("stray", ["about 7", "inf", "1,5"])
def test_a_stray_cell_among_numbers_is_refused_until_the_user_decides(stray):
    data = {"x": [*MEASURES, stray]}
    with pytest.raises(InputError, match=f"'{stray}' in row 31.*--numeric"):
        learn_encoder(read_table(data), ["x"])
    with pytest.raises(InputError, match="row 31"):
        read_target(column(data["x"]))
    table = read_table(data, numeric=["x"])
    assert table["x"].labels() == [*MEASURES, ""]
    assert stray in table.notes[0]


def test_two_currencies_are_not_mixed():
    assert "€3" in column([*(f"${cell}" for cell in MEASURES), "€3"]).doubt


def test_a_stray_cell_in_a_row_number_does_no_harm():
    table = read_table({"row": [*map(str, range(29)), "2x9"], "x": MEASURES})
    assert list(learn_encoder(table, table.names).dropped) == ["row"]


@pytest.mark.parametrize(
    ("cells", "classes", "values"),
    [
        (["yes", " Yes", "yes", "no", "?", ""], ["no", "yes"], [1, 1, 1, 0, -1, -1]),
        (["EU", "NA", "APAC"], ["APAC", "EU", "NA"], [1, 2, 0]),
        (["mild", "None", "NA"], ["mild", "None"], [0, 1, -1]),
        ([True, False, None], [False, True], [1, 0, -1]),
        (["TRUE", "false"], [False, True], [1, 0]),
        ([10, 2, None, 7], [2, 7, 10], [2, 0, -1, 1]),
        ([0.5, 1.5], [0.5, 1.5], [0, 1]),
    ],
)
def test_classes(cells, classes, values):
    target = read_target(column(cells))
    assert (target.task, target.values.tolist()) == ("classification", values)
    assert repr(target.classes) == repr(classes)
    assert target.known.tolist() == [value >= 0 for value in values]


def test_the_task():
    assert read_target(column(list(range(10)))).task == "classification"
    assert read_target(column(list(range(11)))).task == "regression"
    assert read_target(column([0.5, 1.5, 2.5])).task == "regression"
    assert read_target(column([1, 2]), "regression").task == "regression"


@pytest.mark.parametrize(
    ("cells", "task", "message"),
    [
        (["a", "A"], None, "only one value"),
        ([None, None], None, "empty"),
        (["a", "b"], "regression", "needs numbers"),
        (["2020-01-01", "2020-01-02"], None, "holds dates"),
        (list(range(1001)), "classification", "Too many classes"),
    ],
)
def test_unusable_targets(cells, task, message):
    with pytest.raises(InputError, match=message):
        read_target(column(cells), task)


def test_labels_of_later_rows():
    assert class_indices(column(["NO", "maybe", "?"]), ["no", "yes"]).tolist() == [0, -2, -1]
    assert class_indices(column([2.0, 3.0, None]), [1, 2]).tolist() == [1, -2, -1]


def test_a_row_of_totals_is_known_by_its_sum(tmp_path):
    path, rows = tmp_path / "t.csv", "shop,sales\n" + "".join(f"a,{9 + n}.5\n" for n in range(9))
    path.write_text(rows + "All shops,121.5\nSource: tills,\n")
    table = read_table(path, target="sales")
    assert table["shop"].labels() == ["a"] * 9
    assert "line 11" in table.notes[1]
    assert read_table({"y": [2.0**n for n in range(30)]}, target="y").rows == 30


def test_long_ids_and_gap_objects_in_frames():
    ids = [2**60 + 1, 2**60 + 2]
    for frame in (pl.DataFrame({"user_id": ids}), {"user_id": ids}):
        assert read_table(frame)["user_id"].labels() == list(map(str, ids))
    table = read_table({"x": [pytest.importorskip("pandas").NA, 1.5], "list": [[1], [1, 2]]})
    assert table["x"].labels() == ["", "1.5"]


@pytest.mark.parametrize("cells", [[-0.0, 0.0, 1.0], [-0.0, -0.0, 0.5], [1e-5, 1e-5, 1e-4]])
def test_no_numeric_label_is_lost_to_its_spelling(cells):
    assert read_target(column(cells)).values.tolist() == [0, 0, 1]


def test_thousands_are_not_mixed_with_plain_numbers():
    thousands = [f"{cell}k" for cell in MEASURES]
    assert column([*thousands, "0"]).labels() == [*MEASURES, "0"]
    with pytest.raises(InputError, match=r"'900' in row 31.*different scales"):
        column([*thousands, "900"])


def test_wide_whole_numbers_keep_their_digits():
    ids = [2**60 + 1, 2**60 + 2]
    frame = pl.DataFrame({"order_id": ids, "count": [3, None]}).cast(pl.Decimal(38, 0))
    table = read_table(frame)
    assert table["order_id"].labels() == list(map(str, ids))
    np.testing.assert_array_equal(table["count"].values, [3, np.nan])
