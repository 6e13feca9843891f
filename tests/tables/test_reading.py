"""A file as people save it gives the same table as a clean one, or a message with the cause."""

import gzip
import io
import sys
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from clearfit.errors import InputError
from clearfit.tables import ReadOptions, limits, read_table
from clearfit.tables.read import lines

CLEAN = """town,area,sold,price
Zürich,1200.5,2024-01-13,-3
Genève,,2024-02-01,1500000
Zürich,0.25,2023-12-31,12
"""
EXPECTED = {
    "town": ["Zürich", "Genève", "Zürich"],
    "area": ["1200.5", "", "0.25"],
    "sold": ["2024-01-13", "2024-02-01", "2023-12-31"],
    "price": ["-3", "1500000", "12"],
}
FRAME = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
FORMS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", ", ").replace("\n", " \n"),
    "spaces before quotes": FRAME.write_csv(quote_style="always").replace('","', '", "'),
    "title": "Sales, by town\n\n" + CLEAN,
    "padded title": "Sales,,,\nExported,2024-03-01,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\nG", "\n\n,,,\n  \nG") + "\n,,,\n",
    "separator after each row": CLEAN.replace("\n", ",\n").replace("price,", "price"),
    "separator after the header": CLEAN.replace("price", "price,"),
    "totals": CLEAN + "Total,1200.75,,1500009\n",
    "other case": CLEAN.replace("town", "TOWN").replace("Zürich,0", "ZU\u0308RICH,0"),
    "gap word": CLEAN.replace(",,", ",#N/A,"),
    "money": CLEAN.replace(",-3", ",($3)").replace("1500000", '"$1,500,000.00"'),
    "thousands points": "town;area;sold;price\nZürich;1.200,5;13.01.2024;−3 €\n"
    "Genève;?;01.02.2024;1.500.000 €\nZürich;0,25;31.12.2023;12 €\n",
    "percent": CLEAN.replace(".5", ".5%").replace(".25", ".25 %"),
    "gzip": gzip.compress(CLEAN.encode()),
}


def contents(table):
    return {name: table[name].labels() for name in EXPECTED}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("target", ["price", None])
def test_messy_files_read_like_the_clean_one(write, form, target):
    table = read_table(write(FORMS[form], "a[1].csv"), target=target)
    assert contents(table) == EXPECTED
    assert [column.kind for column in table.columns.values()] == [
        "text",
        "number",
        "date",
        "number",
    ]


@pytest.mark.parametrize(
    ("form", "note"),
    [("empty rows", "5 empty rows"), ("padded title", "2 lines above"), ("totals", "line 5")],
)
def test_no_row_is_left_out_unreported(write, form, note):
    assert note in " ".join(read_table(write(FORMS[form])).notes)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.lazy(),
        FRAME.cast(pl.String),
        FRAME.cast({"town": pl.Categorical, "price": pl.Decimal(12, 2)}),
        FRAME.to_dicts(),
        FRAME.to_dict(as_series=False),
        pd.read_csv(io.StringIO(CLEAN)),
        pd.read_csv(io.StringIO(CLEAN), parse_dates=["sold"], dtype={"town": "category"}),
        pd.DataFrame(FRAME.to_dicts()).assign(area=[1200.5, "?", "0.25"]),
    ],
)
def test_frames(frame):
    assert contents(read_table(frame)) == EXPECTED


def test_parquet_and_standard_input(tmp_path, monkeypatch):
    FRAME.write_parquet(path := tmp_path / "a[1].parquet")
    assert contents(read_table(path)) == EXPECTED
    for content in (path.read_bytes(), FORMS["gzip"], CLEAN.encode()):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert contents(read_table("-")) == EXPECTED


def test_workbook(tmp_path):
    with xlsxwriter.Workbook(
        path := tmp_path / "a.xlsx", {"default_date_format": "d/m/yy"}
    ) as book:
        book.add_worksheet("Notes").write(0, 0, "Nothing here")
        sheet = book.add_worksheet("Sales")
        sheet.write(1, 0, "Sales by town")
        for row, cells in enumerate([FRAME.columns, *FRAME.rows()], 3):
            sheet.write_row(row, 0, cells)
        for row, cell in enumerate(["dose", 1.2345678901e-7, "?", 1.234], 3):
            sheet.write(row, 4, cell)
    for options in (ReadOptions(), ReadOptions(sheet="sales"), ReadOptions(sheet=2, skip_rows=3)):
        table = read_table(path, options, target="price")
        assert contents(table) == EXPECTED
        np.testing.assert_array_equal(table["dose"].values, [1.2345678901e-7, np.nan, 1.234])
    with pytest.raises(InputError, match="The sheets are 'Notes', 'Sales'"):
        read_table(path, ReadOptions(sheet="Costs"))


@pytest.mark.parametrize(
    ("content", "message", "options", "first"),
    [
        ("d,y\n03/04/2020,1\n", "line 2.*--date-format", {"date_format": "%m/%d/%Y"}, "2020-03-04"),
        ("d,y\n03/04/20,1\n", "line 2.*--date-format", {"date_format": "%d/%m/%Y"}, "2020-04-03"),
        ("a;y\n5;1\n1.234;2\n", "'1.234' in line 3.*--decimal", {"decimal": ","}, "5"),
        ("a\ty\n1,234\t2\n", "line 2.*--decimal", {"decimal": "comma"}, "1.234"),
        ("M,0.5\nF,0.7\n", "line 1 .*may be data.*--no-header", {"header": False}, "M"),
        ("2023,2024\n5,6\n", "may be data.*--header", {"header": True}, "5"),
        ("a,x\nb,y\na,x\n", "'a' occurs again", {"header": False}, "a"),
        ("a,b,a\n1,2,3\n", "1 and 3 .*'a'.*--skip-rows", {"header": False, "skip_rows": 1}, "1"),
        ("a,y\nné,1\n".encode("cp1252"), "line 2.*--encoding", {"encoding": "cp1252"}, "né"),
        ("a,y\nné,1\n".encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}, "né"),
        ("a:y\n1,5:2\n", "Line 1 .*1 field.*--separator", {"separator": ":"}, "1.5"),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(
    write, content, message, options, first
):
    with pytest.raises(InputError, match=message):
        read_table(write(content))
    table = read_table(write(content), ReadOptions(**options))
    assert table[table.names[0]].labels()[0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 .* 2 fields"),
        ("a,b,c\n1,2,3\n\n4,5,6,7\n8,9\n", "Line 4 .* 4 fields"),
        ('a,b,c\n"x\ny,z",2,3\n4,5\n', "Line 4 .* 2 fields"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 .*unclosed"),
        ("d,y\n13/01/2020,1\n01/14/2020,2\n", "'01/14/2020' in line 3"),
        ("rate,y\n12%,1\n0.13,2\n", "line 3.*fraction or a percentage"),
        ("", "is empty"),
        ("a,b\n\n", "no rows"),
        (gzip.compress(CLEAN.encode())[:-9], "Cannot read"),
        (b"PAR1\x15 and no more", "not a readable Parquet"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
    ],
)
def test_broken_files(write, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write(content))


def test_mistaken_names_and_options(write, tmp_path):
    path = write(CLEAN)
    for arguments, message in [
        ({"target": "prize"}, "Did you mean 'price'"),
        ({"target": "price", "drop": ["PRICE"]}, "cannot be dropped"),
        ({"categorical": ["area"], "numeric": ["area"]}, "cannot be --categorical and"),
        ({"numeric": ["town"]}, "holds no numbers"),
        ({"time": "town"}, "--time needs dates"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(path, **arguments)
    for source, message in [(tmp_path / "b", "no file"), (tmp_path, "folder"), (7, "not int")]:
        with pytest.raises(InputError, match=message):
            read_table(source)
    for name in ("separator", "decimal", "encoding", "date_format"):
        with pytest.raises(InputError, match=name.replace("_", "-")):
            ReadOptions(**{name: "nonsense"})


@pytest.mark.parametrize("title", ["Sales, by town, in, 2024", "Target:,price", "Price"])
def test_the_target_finds_the_header_under_any_title(write, title):
    assert contents(read_table(write(f"{title}\n{CLEAN}"), target="price")) == EXPECTED


def test_an_inch_mark_is_no_quote(write):
    table = read_table(write('item,y\n5" nail,1\nbolt,2\n3" nail,3\n'))
    assert table["item"].labels() == ['5" nail', "bolt", '3" nail']


@pytest.mark.parametrize(
    "spelled",
    [
        "2024/3/13",
        "13/03/2024",
        "3/13/24",
        "13-Mar-24",
        "13 March 2024",
        "Wednesday, March 13th, 2024",
        "20240313",
        "2024-03-13T05:30:00+05:30",
        "3/13/2024 12:00 AM",
        date(2024, 3, 13),
    ],
)
def test_date_spellings(spelled):
    assert read_table({"day": [spelled, None]})["day"].labels() == ["2024-03-13", ""]


def test_limits_are_met_before_the_memory_is_taken(write, monkeypatch):
    with pytest.raises(InputError, match="Too many columns"):
        read_table(write(",".join(f"c{n}" for n in range(limits.MAX_COLUMNS + 1))))
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 2**20)
    with pytest.raises(InputError, match="line over the limit"):
        read_table(write(gzip.compress(b"a" * 2**22, 1)))


@pytest.mark.parametrize("far_cell", ["x", None])
def test_only_filled_cells_count_towards_the_limit_of_a_sheet(tmp_path, far_cell):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1, 2])
        sheet.write(20_000, 16_000, far_cell, book.add_format({"bold": True}))
    if far_cell:
        with pytest.raises(InputError, match="Too many cells"):
            read_table(path)
    else:
        assert read_table(path).rows == 2


@pytest.mark.parametrize("gap", [None, "?"])
def test_a_workbooks_times_are_those_of_a_text_file(tmp_path, write, gap):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["start", "took"])
        sheet.write_column(1, 0, [0.25, gap, 1.125], book.add_format({"num_format": "hh:mm"}))
        sheet.write_column(1, 1, [0.5, 1.5, gap], book.add_format({"num_format": "[h]:mm"}))
    table, text = read_table(path), read_table(write("start,took\n6:00,43200\n,129600\n3:00,\n"))
    for name in text.names:
        assert table[name].labels() == text[name].labels()


def test_an_empty_column_of_a_workbook_is_read_quietly(tmp_path, monkeypatch, capsys):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["remarks", "price"])
        sheet.write_column(1, 1, [1, 2])
    monkeypatch.setattr("logging.root.handlers", [])
    assert read_table(path).rows == 2
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("pattern", ["%y/%m/%d", "%y-%m-%d %H:%M", "%y.%m.%d"])
def test_a_short_year_in_front_is_not_taken_for_the_day(write, pattern):
    days = pd.date_range("2023-11-05", periods=120)
    path = write("sold,y\n" + "".join(f"{day:{pattern}},1\n" for day in days) + ",1\n")
    with pytest.raises(InputError, match=r"line 2.*%y/%m/%d"):
        read_table(path)
    table = read_table(path, ReadOptions(date_format="%y/%m/%d"))
    assert table["sold"].labels() == [*(f"{day:%Y-%m-%d}" for day in days), ""]


@pytest.mark.parametrize("pattern", ["%d/%m/%y", "%m/%d/%y", "%d/%m/%Y"])
@pytest.mark.parametrize("step", ["D", "7D", "45D"])
def test_a_year_at_the_end_needs_no_question(write, pattern, step):
    days = pd.date_range("2013-11-05", periods=120, freq=step)
    table = read_table(write("sold,y\n" + "".join(f"{day:{pattern}},1\n" for day in days)))
    assert table["sold"].labels() == [f"{day:%Y-%m-%d}" for day in days]


def test_stored_numbers_beside_text_with_decimal_commas(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["price", 1.125, "2,5", "1.250", 0, 7.5, "3,25"])
    assert read_table(path)["price"].values.tolist() == [1.125, 2.5, 1250, 0, 7.5, 3.25]


@pytest.mark.parametrize("target", ["price", None])
def test_a_visible_sheet_comes_before_a_hidden_one(tmp_path, target):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        old, new = book.add_worksheet("old"), book.add_worksheet("new")
        for sheet, values in ((old, [1, 2, 3]), (new, [4, 5])):
            sheet.write_column(0, 0, ["price", *values])
            sheet.write_column(0, 1, ["area", *values])
        new.activate()
        old.hide()
    assert read_table(path, target=target)["price"].values.tolist() == [4, 5]
    assert read_table(path, ReadOptions(sheet="old")).rows == 3
