"""The encoder, against scikit-learn's transformers and plain NumPy."""

from functools import reduce

import numpy as np
import polars as pl
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

from clearfit.errors import InputError
from clearfit.tables import ReadOptions, learn_encoder, read_like, read_table, read_target
from clearfit.tables.encode.learn import encoder_from
from clearfit.tables.encode.moments import encoded_moments
from clearfit.tables.encode.summary import merge, summarise

ROWS = 9_000
RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "size": np.where(RNG.random(ROWS) < 0.1, np.nan, RNG.normal(1e6, 5, ROWS)),
        "hour": RNG.integers(0, 6, ROWS),
        "colour": RNG.choice(["red", "green", "blue"], ROWS),
        "when": (RNG.integers(0, 700 * 86400, ROWS) * 1000).astype("datetime64[ms]"),
    }
)
TABLE = read_table(FRAME)
TRAIN = np.arange(0, ROWS, 2)


def encode(encoder, schema, **rows):
    X = encoder.transform(read_like(rows, schema, encoder.columns))
    return [{f.name for f, x in zip(encoder.features, row, strict=True) if x == 1} for row in X]


def test_it_matches_scikit_learn_fitted_on_the_training_rows():
    encoder = learn_encoder(TABLE, ["size", "colour"], TRAIN)
    size, colour = (FRAME[[name]].to_numpy() for name in ("size", "colour"))
    filled = SimpleImputer(strategy="median").fit(size[TRAIN]).transform(size)
    expected = [
        StandardScaler().fit(filled[TRAIN]).transform(filled),
        np.isnan(size),
        OneHotEncoder(sparse_output=False).fit_transform(colour),
    ]
    np.testing.assert_allclose(encoder.transform(TABLE), np.hstack(expected), atol=1e-8)
    names = ["size", "size is missing", "colour=blue", "colour=green", "colour=red"]
    assert [feature.name for feature in encoder.features] == names


def test_other_rows_have_no_influence():
    alone = read_table(FRAME[TRAIN])
    ours, theirs = learn_encoder(TABLE, TABLE.names, TRAIN), learn_encoder(alone, alone.names)
    np.testing.assert_array_equal(ours.transform(TABLE), theirs.transform(TABLE))


@pytest.mark.parametrize("rows", [None, TRAIN[::-1], slice(5, 9), np.arange(ROWS) % 3 > 0])
def test_dot_and_moments_agree_with_the_matrix(rows):
    encoder = learn_encoder(TABLE, TABLE.names, degree=2)
    X = encoder.transform(TABLE, rows)
    np.testing.assert_array_equal(
        X, encoder.transform(TABLE.take(slice(None) if rows is None else rows))
    )
    coef = np.random.default_rng(1).normal(size=(encoder.width, 2))
    np.testing.assert_allclose(encoder.encode(TABLE, rows).dot(coef), X @ coef, atol=1e-10)
    y = X @ coef + 1e6
    moments, Z, Y = encoded_moments(encoder, TABLE, y, rows), X - X.mean(0), y - y.mean(0)
    np.testing.assert_allclose(moments.mean, X.mean(0), atol=1e-10)
    np.testing.assert_allclose(moments.gram, Z.T @ Z, atol=1e-7)
    np.testing.assert_allclose(moments.cross, Y.T @ Z, atol=1e-6)
    np.testing.assert_allclose(moments.target_squares, (Y**2).sum(0))


def test_moments_take_weights_and_text():
    rng = np.random.default_rng(0)
    notes = [" ".join(words) for words in rng.choice(list("abcdef"), (ROWS, 5))]
    table = read_table(FRAME.with_columns(note=pl.Series(notes)))
    encoder = learn_encoder(table, table.names)
    X, y, weights = encoder.transform(table), rng.normal(size=ROWS), rng.random(ROWS)
    moments = encoded_moments(encoder, table, y, weights=weights)
    expected = np.cov(np.c_[X, y].T, aweights=weights, ddof=0) * weights.sum()
    assert encoder.text == ["note"]
    np.testing.assert_allclose(moments.gram, expected[:-1, :-1], atol=1e-7)
    np.testing.assert_allclose(moments.cross, expected[-1:, :-1], atol=1e-7)


@pytest.mark.parametrize("columns", [["colour"], ["size"]])
def test_moments_of_levels_alone_and_of_numbers_alone(columns):
    table = read_table(FRAME.fill_nan(1e6))
    encoder = learn_encoder(table, columns)
    moments = encoded_moments(encoder, table, np.ones(ROWS))
    np.testing.assert_allclose(moments.squares, ROWS * encoder.transform(table).var(axis=0))


def test_chunks_teach_the_same_encoder():
    parts = [summarise(TABLE, TABLE.names, slice(at, at + 700)) for at in range(0, ROWS, 700)]
    merged, whole = encoder_from(reduce(merge, parts)), learn_encoder(TABLE, TABLE.names)
    assert merged.descriptions == whole.descriptions
    np.testing.assert_allclose(merged.transform(TABLE), whole.transform(TABLE), atol=1e-8)


def test_small_codes_are_numbers_and_levels():
    assert learn_encoder(TABLE, ["hour"]).width == 7
    assert learn_encoder(read_table(FRAME, numeric=["hour"]), ["hour"]).width == 1
    assert learn_encoder(read_table(FRAME, categorical=["hour"]), ["hour"]).width == 6


def test_a_nearly_constant_column_is_not_blown_up():
    table = read_table({"spike": [0] * 999 + [50]})
    assert learn_encoder(table, ["spike"]).transform(table).max() == pytest.approx(2, abs=0.01)


def test_dates_give_a_trend_and_their_cycles():
    encoder = learn_encoder(TABLE, ["when"])
    levels = {"when month=Feb", "when weekday=Thu", "when hour=23"}
    assert encode(encoder, TABLE.schema, when=["2024-02-29 23:59", None]) == [levels, set()]
    days = FRAME["when"].dt.epoch("s").to_numpy() / 86400
    assert encoder.features[0].scale == pytest.approx(days.std())


def test_rare_and_unseen_levels_and_gaps():
    table = read_table({"k": ["a", "b", "NA", "007"] * 100 + ["rare", "scarce"]})
    encoder = learn_encoder(table, ["k"])
    found = encode(encoder, table.schema, k=["A ", "rare", "new", None, 7.0])
    assert found == [{"k=a"}, {"k=(other)"}, {"k=(other)"}, {"k=NA"}, {"k=007"}]
    plain = learn_encoder(TABLE, ["colour", "hour"])
    assert encode(plain, TABLE.schema, colour=["pink", None], hour=[9, 2.5]) == [set(), set()]


def test_useless_columns_are_dropped_with_a_reason():
    rng, rows = np.random.default_rng(0), 200
    table = read_table(
        {
            "counter": np.arange(rows),
            "customer": rng.permutation(rows) + 50_000,
            "order_id": rng.integers(0, 10**9, rows),
            "code": [f"u{n}" for n in range(rows)],
            "same": ["x"] * rows,
            "blank": [None] * rows,
            "salary": rng.integers(20_000, 200_000, rows),
            "year": np.arange(1800, 1800 + rows),
            "store_id": rng.choice([3, 700, 41], rows),
            "cabin": [f"c{n}" if n % 4 else None for n in range(rows)],
        }
    )
    encoder = learn_encoder(table, table.names)
    words = ["row number", "id", "id", "id", "constant", "empty"]
    assert list(encoder.dropped) == table.names[:6]
    assert all(word in reason for word, reason in zip(words, encoder.dropped.values(), strict=True))
    assert (encoder.numeric, encoder.categorical) == (["salary", "year"], ["store_id", "cabin"])
    assert "counter" in learn_encoder(table, table.names, keep=["Counter"]).numeric
    assert learn_encoder(table, ["counter"]).numeric == ["counter"]
    with pytest.raises(InputError, match=r"No column is left.*constant"):
        learn_encoder(table, ["same", "code"])


def test_degree_spans_the_polynomials():
    raw = np.random.default_rng(0).normal(5, 2, size=(100, 3))
    table = read_table(dict(zip("abc", raw.T, strict=True)))
    encoder = learn_encoder(table, table.names, degree=3)
    X, full = encoder.transform(table), PolynomialFeatures(3).fit_transform(raw)
    assert X.shape[1] + 1 == full.shape[1] == np.linalg.matrix_rank(np.hstack([X, full]), 1e-6)
    position = [feature.name for feature in encoder.features].index("a^2 × b")
    a, b, _ = (raw - raw.mean(axis=0)).T
    np.testing.assert_allclose(X[:, position] * encoder.features[position].scale, a * a * b)


def test_degree_has_limits():
    table = read_table({f"x{n}": [0.5, 1.5, n + 2.5] for n in range(60)})
    with pytest.raises(InputError, match="Too many features from --degree 9"):
        learn_encoder(table, table.names, degree=9)
    with pytest.raises(InputError, match="--degree must be from 1"):
        learn_encoder(table, table.names, degree=10**9)


@pytest.mark.parametrize(
    ("file", "target", "rows", "categorical", "dropped"),
    [
        ("abalone.csv", "column_9", 4177, ["column_1"], []),
        (
            "adult.csv.gz",
            "column_15",
            32561,
            [f"column_{n}" for n in (2, 4, 6, 7, 8, 9, 10, 14)],
            [],
        ),
        ("bike_sharing_hour.csv.gz", "cnt", 17379, [], ["instant"]),
        ("california_housing.csv.gz", "median_house_value", 20640, ["ocean_proximity"], []),
        ("letter_recognition.csv.gz", "letter", 20000, [], []),
        ("penguins.csv", "species", 344, ["island", "sex"], []),
        (
            "titanic.csv",
            "Survived",
            891,
            ["Sex", "Cabin", "Embarked"],
            ["PassengerId", "Name", "Ticket"],
        ),
        ("winequality-red.csv", "quality", 1599, [], []),
    ],
)
def test_public_tables(shared_data, file, target, rows, categorical, dropped):
    options = ReadOptions(header=False if target.startswith("column") else None)
    table = read_table(shared_data / "tables" / file, options, target=target)
    encoder = learn_encoder(table, [name for name in table.names if name != target])
    assert (table.rows, encoder.categorical, list(encoder.dropped)) == (rows, categorical, dropped)
    assert read_target(table[target]).known.all()


def test_codes_as_levels_lift_a_linear_model_on_bike_sharing(shared_data):
    path = shared_data / "tables" / "bike_sharing_hour.csv.gz"
    table = read_table(path, drop=["casual", "registered", "dteday"])
    y, blocks = table["cnt"].values, learn_encoder(table, table.names[:-1]).encode(table)
    scores = [Ridge().fit(X, y).score(X, y) for X in (blocks.dense, blocks.toarray())]
    assert scores == pytest.approx([0.39, 0.69], abs=0.01)


def test_the_saved_index_of_a_filtered_frame_is_a_row_number(tmp_path):
    (tmp_path / "t.csv").write_text(",x\n" + "".join(f"{n * n},{n % 4}.5\n" for n in range(20)))
    table = read_table(tmp_path / "t.csv")
    assert learn_encoder(table, table.names).dropped == {"unnamed": "a row number"}
