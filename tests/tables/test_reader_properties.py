"""Whatever is written is read back, and whatever else is refused in plain words."""

import csv
import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clearfit.errors import InputError
from clearfit.tables import ReadOptions, learn_encoder, read_like, read_table, read_target

PIECES = [*',,,;\t\n\n\n\r" .-%$(/:', *"019aeé\0²٣", "NA", "1e999", "2020-01-13", "1/2/20", "Total"]
CELLS = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
ROWS = st.lists(st.lists(CELLS, min_size=2, max_size=2), min_size=1, max_size=6)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "table.csv"


def written(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue().encode()


@given(
    st.one_of(
        st.binary(),
        st.lists(st.sampled_from(PIECES)).map(lambda pieces: ("a,y\n" + "".join(pieces)).encode()),
        ROWS.map(lambda rows: written([["a", "y"], *rows])),
    ),
    st.sampled_from([None, True, False]),
)
def test_any_bytes_give_a_table_or_a_message(path, content, header):
    path.write_bytes(content)
    options = ReadOptions(header=header)
    with suppress(InputError):
        table = read_table(path, options)
        encoder = learn_encoder(table, table.names, keep=table.names)
        X = encoder.transform(table)
        assert np.isfinite(X).all()
        try:
            again = read_like(path, table.schema, encoder.columns, options)
        except InputError as error:
            pytest.fail(f"The training file was refused at prediction: {error}")
        np.testing.assert_array_equal(encoder.transform(again), X)
        read_target(table[table.names[-1]])


@given(ROWS, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
def test_cells_survive_the_csv_module(path, rows, separator, quoting):
    rows = [
        [f"r{number}", *(cell.replace("\0", "") for cell in row)] for number, row in enumerate(rows)
    ]
    path.write_bytes(written([["key", "a", "b"], *rows], delimiter=separator, quoting=quoting))
    schema = read_table({"key": ["r"]}).schema
    table = read_like(path, schema, ["key"], verbatim=["a", "b"])
    found = zip(table["key"].labels(), *table.verbatim.values(), strict=True)
    for expected, cells in zip(rows, found, strict=True):
        assert [(cell or "").split() for cell in cells] == [cell.split() for cell in expected]


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "\u00a0,", "'."]),
    st.sampled_from(["{}", "${}", "{} €", "{}%", "CHF {}"]),
)
def test_formatted_amounts(cents, marks, template):
    style = str.maketrans(",.", marks)
    cells = [template.format(f"{amount / 100:,.2f}".translate(style)) for amount in cents]
    assert read_table({"x": cells})["x"].values.tolist() == [amount / 100 for amount in cents]
