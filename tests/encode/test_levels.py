"""Categories of any size, and the blocks that hold them."""

from datetime import datetime, timedelta
from functools import reduce

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import OneHotEncoder

from clearfit.tables import Blocks, Column, Table, learn_encoder, read_like, read_table
from clearfit.tables.encode import summary
from clearfit.tables.encode.calendar import PARTS, part_codes
from clearfit.tables.encode.learn import encoder_from
from clearfit.tables.encode.levels import Codes, Levels


@pytest.mark.parametrize(
    ("spell", "fewest"), [(lambda ids: ids, 1), (lambda ids: "s" + ids.cast(pl.String), 2)]
)
def test_every_code_and_every_text_of_two_rows_has_a_feature(spell, fewest):
    ids = spell(pl.Series(np.random.default_rng(0).integers(0, 30_000, 60_000) * 7))
    table = read_table(pl.DataFrame({"store_id": ids}))
    encoder = learn_encoder(table, table.names)
    blocks = encoder.encode(table)
    oracle = OneHotEncoder(min_frequency=fewest).fit_transform(ids.to_numpy()[:, None])
    assert (blocks.index.shape, blocks.narrow) == ((60_000, 1), False)
    assert (blocks.matrix() != oracle).nnz == 0
    assert (encoder.features[-1].name == "store_id=(other)") == (fewest > 1)
    row = ids.is_duplicated().arg_max()
    assert encoder.features[blocks.index[row, 0]].name == f"store_id={ids[row]}"


def test_blocks_are_their_matrix():
    rng = np.random.default_rng(0)
    notes = [" ".join(words) for words in rng.choice(list("abcdefg"), (200, 4))]
    towns = rng.choice(["A", "B", "C"], 200).tolist()
    table = read_table(
        {"x": rng.normal(size=200), "town": [None, *towns[1:]], "note": ["", *notes[1:]]}
    )
    encoder = learn_encoder(table, table.names)
    blocks = encoder.encode(table)
    X, coef = blocks.toarray(), rng.normal(size=(encoder.width, 3))
    np.testing.assert_array_equal(blocks.tocsr().toarray(), X)
    np.testing.assert_array_equal(blocks.lookups().toarray(), X[:, 1:])
    np.testing.assert_allclose(blocks.dot(coef), X @ coef, atol=1e-12)
    np.testing.assert_allclose(blocks.spreads(), X.std(axis=0))
    np.testing.assert_allclose(blocks.means(), X.mean(axis=0), atol=1e-12)
    halves = [blocks.take(slice(50)), blocks.take(np.arange(50, 200))]
    np.testing.assert_array_equal(Blocks.joined(halves).toarray(), X)
    assert encoder.transform(table, np.empty(0, int)).shape == (0, encoder.width)
    assert [encoder.columns[at] for at in encoder.origins] == [
        feature.columns[0] for feature in encoder.features
    ]
    half = learn_encoder(table, table.names, slice(20))
    names = [*half.names, None]
    expected = [name if name in names else None for name in encoder.names]
    assert [names[at] for at in encoder.positions_in(half)] == expected


@given(
    st.sets(st.integers(-5, 5)),
    st.lists(st.integers(-7, 7) | st.floats(allow_infinity=False), min_size=1),
    st.sampled_from([1, 200]),
)
def test_codes_find_their_slots(keys, values, copies):
    keys = sorted(keys)
    labels = pl.Series(["x"] * (len(keys) + 2))
    step = Codes("c", np.array(keys, float), labels, gap=len(keys), other=len(keys) + 1)
    column = Column("c", "number", np.array(values * copies, float))
    expected = [keys.index(v) if v in keys else len(keys) + (v == v) for v in values] * copies
    assert step.slots(Table({"c": column}, len(expected), None), None).tolist() == expected


def test_a_slot_outside_its_group_is_refused():
    with pytest.raises(ValueError, match="slot with no level"):
        Levels("c", pl.Series(["a"]), pl.Series(["a"]), gap=1)


def test_merged_summaries_keep_the_commonest_levels(monkeypatch):
    monkeypatch.setattr(summary, "_TRACKED_LEVELS", 10)
    cells = [*["Often"] * 30, *(f"k{n}" for n in range(8)), *["seldom"] * 2]
    schema = read_table({"k": cells}).schema
    chunks = [read_like({"k": [*cells, f"x{n}", f"y{n}"]}, schema, ["k"]) for n in range(3)]
    merged = reduce(summary.merge, [summary.summarise(chunk, ["k"]) for chunk in chunks])
    assert (len(merged["k"].texts.keys), merged["k"].distinct) == (10, 16)
    assert encoder_from(merged).names.to_list()[-3:] == ["k=Often", "k=seldom", "k=(other)"]


@given(st.datetimes(datetime(1, 1, 1), datetime(9999, 12, 1)))
def test_calendar_parts_agree_with_the_standard_library(stamp):
    seconds = np.array([(stamp - datetime(1970, 1, 1)) // timedelta(seconds=1)], float)
    found = {name: [*PARTS[name].labels, None][part_codes(seconds, name)[0]] for name in PARTS}
    nth, is_last = (stamp.day + 6) // 7, (stamp + timedelta(7)).month != stamp.month
    assert found == {
        "month": f"{stamp:%b}",
        "weekday": f"{stamp:%a}",
        "hour": str(stamp.hour),
        "day": f"{stamp:%b} {stamp.day}",
        "weekday of month": f"{nth}{['st', 'nd', 'rd', 'th', 'th'][nth - 1]} {stamp:%a of %b}",
        "last weekday": f"{stamp:%a of %b}" if is_last else None,
    }


def test_only_years_of_daily_rows_show_holidays():
    days = np.arange("2015-01-01", "2021-01-01", dtype="datetime64[D]")
    table = read_table(pl.DataFrame({"date": days}))
    daily, short = (learn_encoder(table, ["date"], rows) for rows in (None, slice(500)))
    holidays = {"date day=Dec 25", "date weekday of month=4th Thu of Nov"}
    assert holidays | {"date last weekday=Mon of May"} <= set(daily.names)
    assert short.width == 1 + 12 + 7
