import dataclasses
import hashlib
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import clearfit
from clearfit import InputError
from clearfit.formats import model_file
from clearfit.formats.files import replacing
from clearfit.formats.records import class_of, schema
from clearfit.formats.values import flatten, rebuild
from tests.formats.version_1.make import FOLDER, KINDS, answers, arrays, fitted, new_rows
from tests.formats.version_1.make_resumable import RESUMABLE, scores, trained_on
from tests.formats.version_2 import make as second

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*did not see", "ignore::sklearn.exceptions.ConvergenceWarning"
)

RIDGE = FOLDER / "Ridge.clearfit"


def reloaded(model, folder):
    clearfit.save(model, folder / "saved.clearfit")
    return clearfit.load(folder / "saved.clearfit")


def rewritten(path, **changes):
    """The ridge file with other metadata and a checksum to match, made as the docs say."""
    with safetensors.safe_open(RIDGE, "numpy") as file:
        description = {**json.loads(file.metadata()["clearfit"]), "sha256": "0" * 64, **changes}
    tensors = safetensors.numpy.load_file(RIDGE)
    blank = safetensors.numpy.save(tensors, {"clearfit": json.dumps(description)})
    path.write_bytes(blank.replace(b"0" * 64, hashlib.sha256(blank).hexdigest().encode(), 1))
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_predicts_exactly_as_before(kind, tmp_path):
    model = fitted(kind)
    loaded = reloaded(model, tmp_path)
    assert type(loaded) is type(model)
    with safetensors.safe_open(tmp_path / "saved.clearfit", "numpy") as file:
        assert not re.findall(r'"_\w+":', file.metadata()["clearfit"])
    assert repr(loaded) == repr(model)
    assert answers(loaded, new_rows(kind)) == answers(model, new_rows(kind))


@pytest.mark.parametrize(
    "path",
    sorted(FOLDER.parent.glob("version_*/[A-Zt]*.clearfit")),
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_released_files_still_open(path, tmp_path):
    model, kind = clearfit.load(path), path.stem
    said = answers(model, second.new_rows(kind))
    for method, expected in json.loads(path.with_name("answers.json").read_text())[kind].items():
        if isinstance(expected[0], str):
            assert said[method] == expected
        else:
            # Another processor sums in another order.
            np.testing.assert_allclose(said[method], expected, rtol=1e-4, atol=1e-6)
    if kind.startswith("table"):
        model.report(tmp_path / "report.html")
        assert model.target in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", RESUMABLE)
def test_version_1_files_resume_their_training(name, tmp_path):
    before, after = json.loads((FOLDER / "resumed.json").read_text())[name]
    model = reloaded(clearfit.load(FOLDER / f"resumed_{name}.clearfit"), tmp_path)
    np.testing.assert_allclose(scores(model), before, rtol=1e-5)
    np.testing.assert_allclose(scores(trained_on(trained_on(model))), after, rtol=1e-4)


@pytest.mark.parametrize("kind", ["MLPClassifier", "SGDRegressor", "table_ridge"])
def test_a_model_predicts_the_same_without_its_optional_parts(kind, tmp_path):
    model = clearfit.load(FOLDER / f"{kind}.clearfit")
    clearfit.save(model, tmp_path / "whole")
    clearfit.save(model, tmp_path / "bare", report=False, training=False)
    assert (tmp_path / "bare").stat().st_size < (tmp_path / "whole").stat().st_size
    bare = clearfit.load(tmp_path / "bare")
    assert answers(bare, new_rows(kind)) == answers(model, new_rows(kind))


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("MLPRegressor", {"random_state": 0}),
        ("MLPRegressor", {"augment": clearfit.augment.Jitter(0.1), "dropout": 0.2}),
        ("MLPRegressor", {"random_state": np.random.RandomState(0), "dtype": np.float32}),
        ("SGDRegressor", {"random_state": 0, "average": True, "penalty": "l1"}),
    ],
)
def test_a_loaded_model_resumes_training_exactly(kind, parameters, tmp_path):
    X, y, _ = arrays()
    model = getattr(clearfit, kind)(**parameters).partial_fit(X, y)
    loaded = reloaded(model, tmp_path)
    for _ in range(3):
        assert np.array_equal(
            loaded.partial_fit(X, y).predict(X), model.partial_fit(X, y).predict(X)
        )


def test_a_separation_and_sparse_weights_survive(tmp_path):
    X, *_ = arrays()
    with pytest.warns(clearfit.SeparationWarning):
        model = clearfit.LogisticRegression(C=np.inf, class_weight={True: 2}).fit(X, X[:, 0] > 0)
    loaded = reloaded(model.sparsify(), tmp_path)
    assert (loaded.separation_, loaded.get_params()) == (model.separation_, model.get_params())
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_column_names_survive_and_code_is_left_out_with_a_warning(tmp_path):
    X, y, _ = arrays()
    frame = pd.DataFrame(X, columns=["a", "é", "<c>"])
    model = clearfit.LassoCV(cv=KFold(3)).fit(frame, y)
    with pytest.warns(UserWarning, match="cv"):
        loaded = reloaded(model, tmp_path)
    assert loaded.feature_names_in_.tolist() == ["a", "é", "<c>"]
    assert np.array_equal(loaded.predict(frame), model.predict(frame))


@pytest.mark.parametrize(
    "value",
    [
        np.arange(12.0).reshape(3, 4).T,
        np.arange(12, dtype=np.float32)[::-3],
        np.arange(3, dtype=">i4"),
        np.array(2.5),
        np.empty((0, 3)),
        np.array([["a", "bc"]]),
        np.array([b"a", b"bc"]),
        np.array(["a", None, (1, 2)], dtype=object),
        np.array(["2020-01-01", "NaT"], dtype="M8[D]"),
        {1: (np.float32(0.1), float("-inf")), "type": [np.str_("x"), np.True_, 2**100]},
    ],
    ids=repr,
)
def test_values_come_back_as_they_went(value):
    tensors = {}
    description = json.dumps(flatten(value, tensors), allow_nan=False)
    back = rebuild(json.loads(description), safetensors.numpy.load(safetensors.numpy.save(tensors)))
    np.testing.assert_equal(back, value)
    assert np.shape(back) == np.shape(value)
    assert np.asarray(back).dtype.name == np.asarray(value).dtype.name


def test_sparse_weights_and_random_states_come_back():
    tensors = {}
    values = [sparse.csr_array(np.eye(3)), np.random.default_rng(1), np.random.RandomState(1)]
    matrix, generator, state = rebuild(flatten(values, tensors), tensors)
    assert np.array_equal(matrix.toarray(), np.eye(3))
    assert (generator.random(), state.rand()) == (values[1].random(), values[2].rand())


@pytest.mark.parametrize("name", schema())
def test_the_schema_describes_each_record(name):
    kind, record = class_of(name), schema()[name]
    assert kind.__module__ == f"clearfit.{record.module}"
    if record.fields is not None:
        is_dataclass = dataclasses.is_dataclass(kind)
        own = [f.name for f in dataclasses.fields(kind) if f.init] if is_dataclass else kind._fields
        assert sorted(record.fields) == sorted(own)
        assert not any(field.startswith("_") for field in record.fields)


def test_many_levels_are_stored_outside_the_header():
    levels, tensors = pl.Series(["é\0", None, *map(str, range(1000))]), {}
    description = flatten(levels, tensors)
    assert len(json.dumps(description)) < 50
    assert rebuild(description, tensors).equals(levels)


def test_a_file_holds_no_training_rows_and_does_not_grow_with_them():
    def content(rows):
        x, noise = np.random.default_rng(0).normal(size=(2, rows))
        names = [f"person-{i}" for i in range(rows)]
        table = pl.DataFrame({"name": names, "x": x, "y": x + noise})
        return model_file.to_bytes(clearfit.fit(table, "y", model="ridge"))

    small, large = content(10_000), content(40_000)
    assert len(large) < 1.1 * len(small)
    assert b"person-" not in large


def test_a_truncation_or_a_changed_bit_anywhere_is_refused(tmp_path):
    content, path = RIDGE.read_bytes(), tmp_path / "damaged.clearfit"
    for at in range(0, len(content), 3):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"truncated|altered|damaged"):
                clearfit.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 3}, "newer clearfit"),
        ({"model": {"type": "object", "class": "Path", "fields": {}}}, "unknown class"),
        ({"model": {"type": "object", "class": "TableModel", "fields": {}}}, "malformed"),
        ({"model": [1, 2]}, "no model"),
    ],
)
def test_a_file_that_is_intact_but_unusable_is_refused(tmp_path, changes, message):
    assert clearfit.load(rewritten(tmp_path / "same")).coef_.shape == (3,)
    with pytest.raises(InputError, match=message):
        clearfit.load(rewritten(tmp_path / "other", **changes))


WORDS = st.sampled_from(
    [
        *("type", "items", "array", "dtype", "shape", "key", "order", "class", "fields", "state"),
        *("tensor", "scalar", "dict", "set", "object", "generator", "Ridge", "0", "C", "<f8"),
    ]
)
JSON = st.recursive(
    st.none() | st.integers() | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner)
)


@given(st.binary() | JSON)
def test_arbitrary_content_gets_a_clear_refusal(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "arbitrary"
    path.write_bytes(content) if isinstance(content, bytes) else rewritten(path, model=content)
    with pytest.raises(InputError, match="Cannot load"):
        clearfit.load(path)


def test_sizes_past_the_limit_are_refused(tmp_path, monkeypatch):
    model = clearfit.load(RIDGE)
    monkeypatch.setattr(model_file, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="too large"):
        clearfit.save(model, tmp_path / "model")
    with pytest.raises(InputError, match="limit"):
        clearfit.load(RIDGE)


def test_what_cannot_be_saved_leaves_the_earlier_file_alone(tmp_path):
    path = tmp_path / "model"
    path.write_text("earlier")
    with pytest.raises(NotFittedError):
        clearfit.save(clearfit.Ridge(), path)
    with pytest.raises(InputError, match="cannot be saved"):
        clearfit.save(linear_model.Ridge().fit(*arrays()[:2]), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_folder_stands_for_the_model_in_it(tmp_path):
    clearfit.save(clearfit.load(RIDGE), tmp_path / "model.clearfit")
    assert np.array_equal(clearfit.load(tmp_path).coef_, clearfit.load(RIDGE).coef_)


def test_a_save_clears_a_killed_run_s_draft_but_not_a_running_one_s(tmp_path):
    path, model = tmp_path / "m[1].clearfit", clearfit.load(RIDGE)
    with replacing(path) as running:
        running.write(b"later")
        clearfit.save(model, path)
    assert path.read_bytes() == b"later"
    (tmp_path / ".m[1].clearfit.0123abcd.part").write_bytes(b"half a model")
    clearfit.save(model, path)
    assert list(tmp_path.iterdir()) == [path]
