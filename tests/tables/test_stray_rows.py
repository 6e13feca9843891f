"""Rows that do not belong are left out and reported. No real row is."""

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from clearfit.errors import InputError
from clearfit.tables import ReadOptions, read_chunks, read_like, read_table
from clearfit.tables.read.stream import concatenate

RNG = np.random.default_rng(0)
X, Y = RNG.normal(50, 9, (2, 60)).round(1)
HEADER, GROUPS = "shop,x,y", np.repeat(["North", "South", "East"], 20)
ROWS = [f"{group},{x},{y}" for group, x, y in zip(GROUPS, X, Y, strict=True)]


def summary(label, rows=slice(None), of=np.sum):
    return f"{label},{of(X[rows]):.1f},{of(Y[rows]):.1f}"


def subtotals(label, above=False, of=np.sum):
    lines = []
    for start in (0, 20, 40):
        rows = slice(start, start + 20)
        total = summary(label.format(GROUPS[start]), rows, of)
        lines += [total, *ROWS[rows]] if above else [*ROWS[rows], total]
    return lines


def text(*lines):
    return "\n".join([HEADER, *lines]) + "\n"


LAYOUTS = {
    "units": ["name,kg,mm", *ROWS],
    "units beside a blank": [",PJ,%", *ROWS],
    "questions and codes": ["Which shop?,How far?,How much?", "QID1,QID2,QID3", *ROWS],
    "repeated header": [*ROWS[:30], HEADER, *ROWS[30:]],
    "joined files": [*ROWS[:30], "\ufeffSHOP,X,Y", *ROWS[30:]],
    "stacked": [",kg,mm", *ROWS[:30], "Source: tills", "", "Spring", HEADER, ",kg,mm", *ROWS[30:]],
    "another table": [*ROWS, "", "Staff", "name,age", "Ann,31", "Bo,45"],
    "a wider table": [*ROWS, "", "a,b,c,d", "1,2,3,4"],
    "footnote": [*ROWS, "", "Source: statistics office, 2020"],
    "padded notes": [*ROWS, ",,", "Figures for the last year are provisional,,", "(a) Revised,,"],
    "row count": [*ROWS, "(60 rows affected)"],
    "comment": [*ROWS[:9], "# the scale was changed here", *ROWS[9:]],
    "subtotals": [*subtotals("{} Total"), summary("Grand Total")],
    "bare subtotals": subtotals("Subtotal"),
    "totals on top": [summary("Total"), *subtotals("Total for {}", above=True)],
    "unlabelled subtotals": subtotals(""),
    "means of groups": subtotals("{} Average", of=np.mean),
    "statistics": [*ROWS, *(summary(n, of=f) for n, f in [("Mean", np.mean), ("SD", np.std)])],
    "extremes": [*ROWS, summary("Min", of=np.min), summary("Max", of=np.max), "N,60,60"],
    "sums and means of groups": [
        line
        for rows in (slice(20), slice(20, 40), slice(40, 60))
        for line in (*ROWS[rows], summary("Total", rows), summary("Average", rows, np.mean))
    ],
    "means and deviations of groups": [
        line
        for rows in (slice(20), slice(20, 40), slice(40, 60))
        for line in (*ROWS[rows], summary("Mean", rows, np.mean), summary("SD", rows, np.std))
    ],
    "subtotals under their group's name": subtotals("{}"),
    "subtotals in another language": subtotals("{} yhteensä"),
    "the whole on top": [summary("Switzerland"), *ROWS],
    "a line below the names": ["----,--,--", *ROWS],
    "total above a note": [*ROWS, summary("All shops"), "", "Note: in euros"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("target", ["y", None])
def test_what_does_not_belong_is_left_out_and_reported(write, layout, target):
    path = write(text(*LAYOUTS[layout]))
    table = read_table(path, target=target)
    for found in (table, read_like(path, table.schema, table.names)):
        assert found["shop"].labels() == GROUPS.tolist()
        assert (found["x"].values.tolist(), found["y"].values.tolist()) == (X.tolist(), Y.tolist())
        assert "Left out" in " ".join(found.notes)


@pytest.mark.parametrize("layout", ["repeated header", "comment", "subtotals", "footnote"])
def test_predictions_line_up_with_the_rows_of_the_file(write, layout):
    path = write(text(*LAYOUTS[layout]))
    schema = read_table(path, target="y").schema
    x = concatenate(list(read_chunks(path, schema, ["x"], keep_empty_rows=True)))["x"].values
    places = [LAYOUTS[layout].index(row) for row in ROWS]
    assert len(x) == places[-1] + 1
    assert x[places].tolist() == X.tolist()


@pytest.mark.parametrize("layout", ["units", "repeated header", "footnote", "statistics"])
def test_stray_rows_in_a_file_of_many_blocks(write, small_blocks, layout):
    assert read_table(write(text(*LAYOUTS[layout])), target="y")["y"].values.tolist() == Y.tolist()


@pytest.mark.parametrize(
    "row",
    [
        "Total Sports,400,900",
        "Total,51,49",
        "Max,51,49",
        "SD,51,49",
        "Average,51,40",
        "West,ND,ND",
        "West,:,:",
        "West,abc,",
        "Zimbabwe,,",
        "Papua New Guinea,,",
        "#1 Shop,,50",
        ",50,50",
        "Note: closed on Mondays,50,50",
    ],
)
@pytest.mark.parametrize("place", [0, 30, 60])
def test_a_real_row_stays(write, row, place):
    shops = [f"s{number}{line[line.index(',') :]}" for number, line in enumerate(ROWS)]
    assert read_table(write(text(*shops[:place], row, *shops[place:])), target="y").rows == 61


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(30, 120))
def test_levels_that_sound_like_summaries_stay(seed, rows):
    rng = np.random.default_rng(seed)
    levels = rng.choice(["Total", "Average", "All", "Esso", None], rows).tolist()
    frame = {"brand": levels, "x": rng.poisson(3, rows), "y": rng.integers(1, 6, rows)}
    assert read_table(frame, target="y").rows == rows


@pytest.mark.parametrize("last", ["Notes were taken all day", "#blessed to be here"])
def test_a_sentence_among_sentences_stays(write, last):
    reviews = [f"this is review number {n},{n % 2}" for n in range(20)]
    assert read_table(write("\n".join(["review,y", *reviews, f"{last},"]))).rows == 21


def test_a_surveys_second_header_is_no_class(write):
    answers = [f"{7000 + n},{'ab'[n % 2]},{['Yes', 'No'][n % 3 > 0]}" for n in range(40)]
    table = read_table(write("\n".join(["id,shop,again", ",Response,Response", *answers])))
    assert table["again"].levels.to_list() == ["No", "Yes"]


def test_a_total_among_years_and_a_label_in_a_dropped_column(write):
    years = [f"{1960 + n}{row[row.index(',') :]}" for n, row in enumerate(ROWS)]
    table = read_table(write(text(*years, summary("Total"), summary("SD", of=np.std))))
    assert (table.rows, table["shop"].doubt) == (60, "")
    assert read_table(write(text(*LAYOUTS["statistics"])), target="y", drop=["shop"]).rows == 60


def test_the_remedy_keeps_what_was_judged_a_summary(write):
    path = write(text(*LAYOUTS["subtotals"]))
    assert "--keep-summaries" in read_table(path, target="y").notes[0]
    table = read_table(path, ReadOptions(keep_summaries=True), target="y")
    assert table.rows == read_like(path, table.schema, table.names).rows == 64
    assert table.schema.reading.flags() == ["--keep-summaries"]


def test_large_rows_of_a_long_tail_stay():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        size = rng.pareto(0.8, rng.integers(8, 80))
        frame = {"x": rng.poisson(size), "z": size.round(seed % 2), "y": rng.poisson(2 * size)}
        assert read_table(frame, ReadOptions(missing="none"), target="y").rows == len(size)


@pytest.mark.parametrize("last", [6, 40])
@pytest.mark.parametrize("odd", ["North,,50", "7,50,50", "North,ND,:"])
def test_rows_between_two_stray_quotes_stay(write, last, odd):
    rows = [*ROWS[:5], '"big,1,2', *ROWS[6:20], odd, *ROWS[21:]]
    rows[last] = 'nail 5",3,4'
    assert read_table(write(text(*rows)), target="y").rows == 60
    words = [row.partition(",")[0] + ",yes,no" for row in rows]
    assert read_table(write(text(*words)), target="y").rows == 60


@pytest.mark.parametrize(
    "cell", ["I paid 1,000\nfor this", "Dear Sir,\nthanks,\nand best,\nBob", "a, b\nc, d\ne"]
)
def test_a_text_of_several_lines_is_one_cell(write, cell):
    table = read_table(write(f'review,y\ngood,1\n"{cell}",0\nbad,0\n'), target="y")
    assert table["review"].labels() == ["good", cell, "bad"]


@pytest.mark.parametrize("top", ["shop,2020,2020", "shop,Sales,", "# made from a, b, c, and d"])
def test_new_rows_find_the_header_that_training_found(write, top):
    path = write(f"{top}\n{text(*ROWS)}")
    schema = read_table(path, target="y").schema
    assert read_like(path, schema, ["shop", "x"])["x"].values.tolist() == X.tolist()


@pytest.mark.parametrize(
    ("top", "row"), [("# shop x y", "{1} {2} {3}"), ("   shop  x  y", "{0}  {1}  {2}  {3}")]
)
def test_columns_as_numpy_and_pandas_print_them(write, top, row):
    rows = (row.format(number, *line.split(",")) for number, line in enumerate(ROWS))
    table = read_table(write("\n".join([top, *rows])), target="y")
    assert (table["shop"].labels(), table["y"].values.tolist()) == (GROUPS.tolist(), Y.tolist())


def test_a_frame_keeps_every_row_for_prediction(write):
    frame = pl.read_csv(write(text(*LAYOUTS["subtotals"])))
    table = read_table(frame, target="y")
    (new,) = read_chunks(frame, table.schema, ["shop", "x"], keep_empty_rows=True)
    assert (table.rows, new.rows) == (60, 64)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*ROWS, "North,51"], "Line 62 .*2 fields"),
        ([*ROWS, "North"], "Line 62 .*1 field"),
        ([*ROWS, "", "town,length,width", "Bern,1,2"], "Another table starts in line 63"),
    ],
)
def test_what_may_be_data_is_not_passed_over(write, lines, message):
    with pytest.raises(InputError, match=message):
        read_table(write(text(*lines)))


def test_a_sheet_with_merged_cells_units_and_notes(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        book.add_worksheet("Cover").write(0, 0, "Sales")
        sheet = book.add_worksheet("R&D")
        sheet.merge_range(0, 1, 0, 3, "Sales by shop")
        sheet.merge_range(2, 1, 3, 1, "shop")
        for column, cells in enumerate([["x", "kg", *X], ["y", "%", *Y]], 2):
            sheet.write_column(2, column, cells)
        for start in (0, 20, 40):
            sheet.merge_range(4 + start, 1, 23 + start, 1, GROUPS[start])
        sheet.write_column(65, 1, ["Source: tills", "Figures are rounded to one decimal"])
    table = read_table(path, target="y")
    assert table["shop"].labels() == GROUPS.tolist()
    assert table["y"].values.tolist() == Y.tolist()
