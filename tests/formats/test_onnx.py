"""ONNX Runtime gives the same answers as the model."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model, svm
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)

import clearfit
from clearfit.cli.main import main
from clearfit.formats.onnx.columns import encode_columns, read_columns
from clearfit.formats.onnx.dates import calendar_part, read_seconds
from clearfit.formats.onnx.graph import Graph, side_by_side, total
from clearfit.tables import learn_encoder, read_like, read_table
from clearfit.workflow.export import to_onnx


def session(model):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(model, frame):
    runner = session(model)
    feed = {}
    for needed in runner.get_inputs():
        cells = frame[needed.name]
        if needed.type == "tensor(string)":
            feed[needed.name] = cells.cast(pl.String).fill_null("").to_numpy()[:, None]
        else:
            feed[needed.name] = cells.cast(pl.Float64).to_numpy()[:, None]
    return runner.run(None, feed)


def houses(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    area, floor = rng.normal(100, 20, rows), rng.integers(0, 5, rows)
    towns = ["Zürich", "King's Bay", "a.b (c)", "007", "7", "NA", None]
    town = rng.integers(len(towns), size=rows)
    sold = [datetime(2020, 1, 1) + timedelta(hours=int(h)) for h in rng.integers(0, 20000, rows)]
    price = area + 9 * floor + 5 * town + rng.normal(size=rows)
    return pl.DataFrame(
        {
            "area": pl.Series(np.where(rng.random(rows) < 0.1, np.nan, area), nan_to_null=True),
            "floor": floor,
            "shop_id": rng.choice([11, 500, 900_001], rows),
            "town": [f"rare {row}" if row < 5 else towns[k] for row, k in enumerate(town)],
            "prediction": rng.random(rows) < 0.5,
            "sold": [None if row % 17 == 0 else str(day) for row, day in enumerate(sold)],
            "months": rng.uniform(1, 12, rows),
            "price": price,
        }
    )


def awkward_rows():
    towns = [" ZÜRICH ", "Zu\u0308rich", "king’s  bay", "aXb (c)", "A.B (C)", "007", "07", "7.0"]
    return houses(12, seed=1).with_columns(
        town=pl.Series([*towns, "new", "n/a", "na", ""]),
        floor=pl.Series([None, 17, 2.5, -1, *range(8)], strict=False),
        shop_id=pl.Series([None, 12, *[500] * 10]),
    )


@pytest.mark.parametrize(("degree", "more_levels"), [(1, 0), (3, 0), (1, 600)])
def test_the_graph_encodes_as_the_encoder_does(degree, more_levels):
    more = houses(2 * more_levels + 2).with_columns(
        town=pl.format("t{}", pl.row_index() // 2), shop_id=pl.row_index().cast(int) // 2 + 400
    )
    table = read_table(pl.concat([houses(), more]))
    encoder = learn_encoder(table, table.names[:-1], degree=degree)
    graph = Graph()
    blocks = encode_columns(encoder, read_columns(graph, encoder.columns, table.schema))
    levels = total(blocks.lookup_terms(np.eye(blocks.lookup_width)))
    graph.output("X", side_by_side([blocks.dense, levels]), encoder.width)
    for rows in (houses(seed=2), awkward_rows(), houses().clear()):
        expected = encoder.transform(read_like(rows, table.schema, encoder.columns))
        np.testing.assert_allclose(run(graph.to_model({}), rows)[0], expected, atol=1e-10)


WORDS = ["Café", "don't", "GOOD", "bad", "naïve", "好吃", "!", "👍", "12.5", "x" * 45, "well..."]


def reviews(count, seed):
    rng = np.random.default_rng(seed)
    return [" ".join([*rng.choice(WORDS, 4), f"n{rng.integers(999)}"]) for _ in range(count)]


def test_the_graph_weighs_words_and_pieces_as_the_encoder_does():
    table = read_table({"review": reviews(100, 0)})
    encoder = learn_encoder(table, ["review"])
    graph = Graph()
    blocks = encode_columns(encoder, read_columns(graph, ["review"], table.schema))
    graph.output("X", side_by_side([weights for weights, _ in blocks.sparse]), encoder.width)
    odd = [
        "",
        "DON’T\u00a0 cafÉ\tｇｏｏｄ！",
        "well… bad…well…",
        "unheard of",
        "x" * 50,
        "bad,good",
    ]
    for texts in ([*reviews(20, 1), *odd], [""], []):
        rows = pl.DataFrame({"review": texts}, {"review": pl.String})
        expected = encoder.transform(read_like(rows, table.schema, ["review"]))
        np.testing.assert_allclose(run(graph.to_model({}), rows)[0], expected, atol=1e-6)
    for text in ("ﬁne", "cafe\u0301"):
        with pytest.raises(Exception, match="'review' needs its text in"):
            run(graph.to_model({}), pl.DataFrame({"review": [text]}))


def test_a_model_of_text_alone():
    texts = reviews(200, 0)
    stars = [text.count("GOOD") - text.count("bad") + 0.01 * len(text) for text in texts]
    model = clearfit.fit({"review": texts, "stars": stars}, target="stars")
    rows = pl.DataFrame({"review": reviews(30, 1)})
    np.testing.assert_allclose(run(to_onnx(model), rows)[0], model.predict(rows), atol=1e-4)


@pytest.fixture(scope="module")
def date_reader():
    graph = Graph()
    seconds = read_seconds(graph.input("day", object, 1), "day", "dmy")
    parts = [calendar_part(seconds, part) for part in ("month", "weekday", "hour")]
    graph.output("parts", side_by_side([seconds, *parts]), 4)
    runner = session(graph.to_model({}))
    return lambda text: runner.run(None, {"day": np.array([[text]], object)})[0][0]


@given(
    st.datetimes(datetime(1001, 1, 1), datetime(9998, 1, 1)),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M:%S"]),
    st.sampled_from([("", 0), ("Z", 0), ("+05:30", 330), ("-04:00", -240)]),
)
def test_dates_agree_with_the_standard_library(date_reader, stamp, pattern, zone):
    moment = stamp.replace(microsecond=0, tzinfo=UTC) - timedelta(minutes=zone[1])
    expected = [moment.timestamp(), moment.month - 1, moment.weekday(), moment.hour]
    assert date_reader(stamp.strftime(pattern) + zone[0]).tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        "soon",
        "12/31/2020",
        "2020-13-01",
        "2020-01-01 1:00 PM",
        "2023-02-31",
        "29.02.2100",
        "2023-02-01 25:99",
        "2023-02-01 12:00:61",
    ],
)
def test_an_unreadable_date_stops_the_run(date_reader, text):
    with pytest.raises(Exception, match="'day' needs dates like"):
        date_reader(text)


@pytest.mark.parametrize(
    ("bands", "options"),
    [
        (None, {"model": "ridge", "degree": 2, "log_target": True}),
        (None, {"model": "mlp"}),
        (None, {"model": "ridge", "loss": "poisson", "exposure": "months", "missing": ["3", "7"]}),
        (["low", "high"], {"model": "logistic"}),
        ([False, True], {"model": "mlp"}),
        ([3, 1, 2], {"model": "perceptron"}),
        (["a", "b", "c"], {"model": "mlp"}),
    ],
)
@pytest.mark.filterwarnings("ignore:Column ")
def test_table_models(bands, options):
    data = houses(200)
    if bands:
        ranks = data["price"].rank("ordinal").to_numpy() - 1
        data = data.with_columns(price=np.array(bands)[ranks * len(bands) // len(ranks)])
    model = clearfit.fit(data, target="price", **options)
    rows = pl.concat([houses(50, seed=3), awkward_rows()], how="vertical_relaxed")
    exported = to_onnx(model)
    outputs = run(exported, rows)
    assert [len(output) for output in run(exported, rows.clear())] == [0] * len(outputs)
    if bands:
        assert outputs[0].tolist() == model.predict(rows).tolist()
        np.testing.assert_allclose(outputs[1], model.predict_proba(rows), atol=2e-5)
        metadata = {entry.key: entry.value for entry in exported.metadata_props}
        assert json.loads(metadata["classes"]) == sorted(bands)
    else:
        np.testing.assert_allclose(outputs[0], model.predict(rows), rtol=1e-5)


def test_a_table_classifier_gives_its_own_labels():
    rows = houses(100).select("area", "floor", "price")
    labels = np.array(["b", "B", "a"])[(rows["price"] // 20 % 3).cast(int)]
    model = clearfit.TableClassifier(model="logistic").fit(rows.drop("price"), labels)
    found, shares = run(to_onnx(model), rows)
    assert found.tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(shares, model.predict_proba(rows))


def test_networks_that_read_only_levels():
    a, b = np.random.default_rng(0).integers(4, size=(2, 200))
    rows = pl.DataFrame({"a": np.array(list("pqrs"))[a], "b": np.array(list("pqrs"))[b]})
    model = clearfit.fit(rows.with_columns(y=(a + b) % 2 + a / 7), target="y", model="mlp")
    np.testing.assert_allclose(run(to_onnx(model), rows)[0], model.predict(rows), atol=1e-4)


def test_a_trend_runs_on():
    months = np.arange("2010-01", "2020-01", dtype="datetime64[M]").astype("datetime64[D]")
    sales = 100 + np.arange(120) + 9 * np.sin(np.arange(120) * np.pi / 6)
    model = clearfit.fit(pl.DataFrame({"day": months, "sales": sales}), target="sales")
    rows = pl.DataFrame({"day": ["2005-01-01", "2015-06-17", "2021-03-01", "2060-01-01", None]})
    assert model.trend is not None
    np.testing.assert_allclose(run(to_onnx(model), rows)[0], model.predict(rows), rtol=1e-5)


SMALL = {"hidden_layer_sizes": (5, 4), "max_iter": 5, "random_state": 0}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "parameters", "target"),
    [
        ("LinearRegression", {}, "number"),
        ("Ridge", {}, "numbers"),
        ("LassoCV", {}, "number"),
        ("LMSRegressor", {}, "number"),
        ("SGDRegressor", {}, "number"),
        ("PoissonRegressor", {}, "number"),
        ("GammaRegressor", {}, "number"),
        ("TweedieRegressor", {"power": 0}, "number"),
        ("TweedieRegressor", {"power": 0, "link": "log"}, "number"),
        ("LogisticRegression", {}, "two"),
        ("LogisticRegression", {}, "three"),
        ("Perceptron", {}, "two"),
        ("SGDClassifier", {}, "three"),
        ("SGDClassifier", {"loss": "log_loss"}, "three"),
        ("SGDClassifier", {"loss": "modified_huber"}, "two"),
        ("SGDClassifier", {"loss": "modified_huber"}, "three"),
        ("MLPRegressor", SMALL | {"activation": "tanh"}, "numbers"),
        ("MLPRegressor", SMALL | {"activation": "leaky_relu", "loss": "poisson"}, "number"),
        ("MLPClassifier", SMALL | {"activation": "silu"}, "two"),
        ("MLPClassifier", SMALL, "three"),
        ("MLPClassifier", SMALL | {"activation": "logistic", "multi_class": "ovr"}, "three"),
        ("MLPClassifier", SMALL, "labels"),
    ],
)
def test_estimators(name, parameters, target):
    X = np.random.default_rng(0).normal(size=(60, 4))
    y = {
        "number": np.exp(X[:, 0]),
        "numbers": X[:, :2] * 10 + 3,
        "two": X[:, 0] + X[:, 3] ** 2 > 1,
        "three": np.array(["x", "y", "z"])[X[:, :3].argmax(axis=1)],
        "labels": (X[:, :3] > 0).astype(int),
    }[target]
    model = getattr(clearfit, name)(**parameters).fit(X * 3 + 1, y)
    outputs = session(to_onnx(model)).run(None, {"X": X})
    if target.startswith("number"):
        np.testing.assert_allclose(outputs[0], model.predict(X), atol=1e-4, strict=True)
    else:
        assert outputs[0].tolist() == model.predict(X).tolist()
    assert len(outputs) == 1 + hasattr(model, "predict_proba")
    for shares in outputs[1:]:
        np.testing.assert_allclose(shares, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("model", [linear_model.PoissonRegressor(), svm.SVC(kernel="linear")])
def test_another_librarys_model_is_refused(model):
    with pytest.raises(clearfit.InputError, match="from sklearn is not a fitted clearfit model"):
        to_onnx(model.fit([[0], [1], [2]], [0, 1, 1]))


def test_a_pipeline_of_numbers():
    X = np.random.default_rng(0).normal(1e3, 1, size=(60, 3))
    y, X[::7, 1] = X.prod(axis=1) / 1e6, np.nan
    steps = SimpleImputer(), StandardScaler(), "passthrough", PolynomialFeatures()
    model = make_pipeline(*steps, clearfit.Ridge()).fit(X, y)
    np.testing.assert_allclose(session(to_onnx(model)).run(None, {"X": X})[0], model.predict(X))
    opaque = make_pipeline(SimpleImputer(), FunctionTransformer(np.log), clearfit.Ridge())
    with pytest.raises(clearfit.InputError, match="skl2onnx cannot convert"):
        to_onnx(opaque.fit(X, y))


def test_a_pipeline_that_takes_a_frame_by_columns():
    rows = houses(100).rename({"area": "floor area"}).with_columns(place="town")
    frame = pd.DataFrame(rows.to_dict(as_series=False))
    levels = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector("area|months")),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), levels), ["town"]),
        (levels, ["place", "shop_id"]),
        ("passthrough", ["floor"]),
    )
    model = make_pipeline(columns, clearfit.LogisticRegression()).fit(frame, frame.price > 130)
    exported = to_onnx(model)
    labels, shares = run(exported, rows)
    assert len(exported.graph.input) == 6
    assert labels.tolist() == model.predict(frame).tolist()
    np.testing.assert_allclose(shares, model.predict_proba(frame), atol=1e-6)


def test_a_pipeline_of_text():
    texts = reviews(60, 0)
    y = [text.count("GOOD") for text in texts]
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), clearfit.Ridge()).fit(texts, y)
    (found,) = run(to_onnx(model), pl.DataFrame({"X": texts}))
    np.testing.assert_allclose(found, model.predict(texts), atol=1e-5)
    with pytest.raises(clearfit.InputError, match="sublinear_tf"):
        to_onnx(model.set_params(tfidfvectorizer__sublinear_tf=True).fit(texts, y))


def test_the_command_exports_a_saved_network(tmp_path, monkeypatch):
    weights, biases = [[[20, 20], [-20, -20]], [[20, 20]]], [[-10, 30], [-30]]
    saved, exported = tmp_path / "xor.clearfit", tmp_path / "xor.onnx"
    clearfit.save(clearfit.Network(weights, biases, ["step", "step"]), saved)
    assert not main(["export", str(saved), "--onnx", str(exported)])
    corners = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    assert session(onnx.load(exported)).run(None, {"X": corners})[0].tolist() == [
        [0],
        [1],
        [1],
        [0],
    ]
    assert main(["export", str(saved), "--onnx", str(saved)]) == 2
    assert clearfit.load(saved).counts.neurons == 3
