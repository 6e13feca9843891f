"""The quick way to read one record gives what the usual way gives."""

from datetime import date, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clearfit
from clearfit.tables import ReadOptions, read_like, read_table
from clearfit.tables.read.single_row import RowReader

COLUMNS = {
    "size": [1.5, 2.5, -999, 4.0],
    "share": ["10%", "20%", "35%", "7%"],
    "town": ["Bern", "007", "true", "Genf"],
    "day": ["13/01/2020", "14/02/2020", "01/03/2020", "05/04/2021"],
}
TABLES = [read_table(COLUMNS, ReadOptions(missing=codes)) for codes in (None, ["-999", "genf"])]
READERS = [RowReader(table.schema, table.names) for table in TABLES]
CELLS = st.sampled_from(
    [
        *(None, float("nan"), float("inf"), True, 1, 7.0, 0.12, -999, 2**60, np.float64(3), ""),
        *("1,5", "12%", "NA", " bern", "Genf", "2023-02-31", "2020-01-02", "2020-01-02T03:04:05"),
        *("2020-01-02 24:00:00", "02/01/2020", date(2020, 1, 2), datetime(2020, 1, 2, 3, 4, 5, 6)),
    ]
)


def outcome(read):
    try:
        table = read()
    except clearfit.InputError as error:
        return str(error)
    return table and ({name: table[name].labels() for name in COLUMNS}, table.notes)


@settings(max_examples=100)
@given(st.sampled_from([0, 1]), st.sampled_from(list(COLUMNS)), CELLS)
def test_any_cell_is_read_as_usual(which, name, cell):
    record = {"size": 2, "share": 15, "town": "Bern", "day": "2020-05-06", name: cell}
    expected = outcome(lambda: read_like([record], TABLES[which].schema, list(COLUMNS)))
    for _ in range(2):
        assert outcome(lambda: READERS[which].read(record)) in (expected, None)


def test_a_model_predicts_and_warns_as_for_a_frame():
    rng = np.random.default_rng(0)
    x, town = rng.normal(size=100), rng.choice(["A", "B"], 100)
    y = x + (town == "A") + rng.normal(size=100)
    model = clearfit.fit({"x": x, "town": town, "y": y}, target="y", model="ridge")
    records = [{"x": 0.5, "town": "a"}, {"town": None, "x": None}, {"X": 1, "Town": "B"}]
    expected = model.predict({"x": [0.5, None, 1], "town": ["a", None, "B"]})
    np.testing.assert_allclose([model.predict([record])[0] for record in records], expected)
    reasons = model.explain(records[:1]).contributions
    np.testing.assert_allclose(reasons, model.explain({"x": [0.5], "town": ["a"]}).contributions)
    np.testing.assert_allclose(
        model.predict_interval(records[:1]), model.predict_interval(records)[:1]
    )
    with pytest.warns(clearfit.DriftWarning, match="'x' is far outside"):
        model.predict([{"x": -999, "town": "A"}])
    with pytest.warns(UserWarning, match="did not see, such as 'c'"):
        model.predict([{"x": 0, "town": "C"}])
