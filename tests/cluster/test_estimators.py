"""On Dask collections, every estimator gives the answer that it gives in memory."""

import os
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import clearfit
from clearfit import InputError

UNEVEN = (1, 0, 1700, 299, 0, 1000)
UNITS = np.array([1e-4, 1, 1e5, 3, 0.1, 20])


def table(classes=0):
    """Badly scaled columns, with the rows sorted by their target."""
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(sum(UNEVEN), len(UNITS)))
    y = Z @ [1.0, -2.0, 0.5, 0.0, 1.0, 0.0] + rng.logistic(size=len(Z))
    order = y.argsort()
    X, y = Z[order] * UNITS + [0, 1e4, 0, 0, 5, 0], y[order]
    return X, np.digitize(y, [0.5, -2.0][: classes - 1][::-1]) if classes else y


def in_blocks(X, y):
    # y is cut differently from X, and X across its columns too.
    return da.from_array(X, (UNEVEN, 4)), da.from_array(y, 900)


def assert_same_fit(spread, local):
    size = np.abs(local.coef_ * UNITS).max()
    assert size > 0.01
    np.testing.assert_allclose(spread.coef_ * UNITS, local.coef_ * UNITS, atol=1e-6 * size, rtol=0)
    np.testing.assert_allclose(spread.intercept_, local.intercept_, rtol=1e-6)
    assert spread.converged_


LINEAR = [
    (clearfit.LinearRegression(), 0),
    (clearfit.Ridge(alpha=3.0), 0),
    (clearfit.Lasso(alpha=0.05), 0),
    (clearfit.ElasticNet(alpha=0.05, standardize=True), 0),
    (clearfit.RidgeCV(), 0),
    (clearfit.RidgeCV(cv=3), 0),
    (clearfit.LassoCV(standardize=True), 0),
    (clearfit.ElasticNetCV(l1_ratio=[0.5, 1], cv=KFold(3, shuffle=True, random_state=0)), 0),
    (clearfit.LogisticRegression(), 2),
    (clearfit.LogisticRegression(penalty=None), 2),
    (clearfit.LogisticRegression(class_weight="balanced"), 3),
    (clearfit.LogisticRegression(C=0.02, l1_ratio=1), 2),
    (clearfit.LogisticRegression(C=0.02, l1_ratio=0.5, standardize=True), 3),
    (clearfit.LogisticRegressionCV(Cs=[0.01, 1], cv=2), 2),
]


@pytest.mark.parametrize(("estimator", "classes"), LINEAR, ids=str)
def test_coefficients_equal_those_in_memory(client, estimator, classes):
    X, y = table(classes)
    assert_same_fit(clone(estimator).fit(*in_blocks(X, y)), clone(estimator).fit(X, y))


@pytest.mark.parametrize("estimator", [clearfit.Ridge(), clearfit.LogisticRegression()], ids=str)
def test_frames_with_weights_and_lazy_predictions(client, estimator):
    X, y = table(3 * is_classifier(estimator))
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(y=y, weight=np.arange(len(y)) % 3)
    if is_classifier(estimator):
        frame["y"] = np.array(["low", "middle", "high"])[y]
    # After a filter, the partitions' lengths are unknown, and some are empty.
    lazy, frame = (
        dd.from_pandas(frame, 9).query("b > 9999 and index > 400"),
        frame.query("b > 9999 and index > 400"),
    )
    spread, local = (
        clone(estimator).fit(rows[list("abcdef")], rows.y, rows.weight) for rows in (lazy, frame)
    )
    assert_same_fit(spread, local)
    assert list(spread.feature_names_in_) == list("abcdef")
    predictions = spread.predict(lazy[list("abcdef")])
    assert isinstance(predictions, dd.Series)
    assert predictions.compute().tolist() == pytest.approx(
        list(spread.predict(frame[list("abcdef")]))
    )
    assert spread.score(lazy[list("abcdef")], lazy.y) == pytest.approx(
        local.score(frame[list("abcdef")], frame.y)
    )


def test_probabilities_are_a_lazy_array(client):
    X, y = table(3)
    model = clearfit.LogisticRegression().fit(X, y)
    lazy = model.predict_proba(in_blocks(X, y)[0])
    assert isinstance(lazy, da.Array)
    np.testing.assert_allclose(lazy.compute(), model.predict_proba(X))


def test_sparse_blocks_without_a_cluster():
    X, y = table(2)
    X[np.random.default_rng(0).random(X.shape) < 0.7] = 0
    blocks = da.from_array(X, (1000, -1)).map_blocks(sparse.csr_matrix)
    for estimator in (clearfit.Ridge(), clearfit.LogisticRegression(tol=1e-8)):
        assert_same_fit(clone(estimator).fit(blocks, y), clone(estimator).fit(X, y))


def test_a_cross_validated_path_takes_two_passes(client, tmp_path):
    def logged(block):
        with (tmp_path / "reads").open("a") as log:
            log.write(".")
        return block

    X, y = table()
    blocks = da.from_array(X, (1000, -1)).map_blocks(logged, meta=X[:0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("clearfit.cluster.design.has_room_for", lambda size: False)
        clearfit.LassoCV().fit(blocks, y)
    assert 0 < len((tmp_path / "reads").read_text()) <= 2 * 3


def test_bad_input_is_named(client):
    X, y = table()
    with pytest.raises(InputError, match="inconsistent numbers of samples"):
        clearfit.Ridge().fit(da.from_array(X), y[1:])
    with pytest.raises(InputError, match="Column 'name'"):
        clearfit.Ridge().fit(dd.from_pandas(pd.DataFrame({"name": ["a", "b"]})), [1, 2])
    with pytest.raises(InputError, match="class"):
        clearfit.LogisticRegression().fit(da.from_array(X), np.zeros(len(X)))
    X[2000, 1] = np.nan
    with pytest.raises(ValueError, match=r"X.*NaN"):
        clearfit.Ridge().fit(*in_blocks(X, y))


def rings(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    y = np.digitize(np.hypot(X[:, 0], X[:, 1]) + rng.normal(0, 0.3, rows), [0.9, 1.5])
    return 100 * X[y.argsort()], np.sort(y)


def test_a_network_is_not_misled_by_sorted_rows(client):
    (X, y), (X_test, y_test) = rings(20_000, 0), rings(20_000, 1)
    network = clearfit.MLPClassifier(
        (32, 32), max_iter=8, learning_rate="cosine", learning_rate_init=0.01, random_state=0
    )
    local, spread = (
        log_loss(y_test, clone(network).fit(rows, y).predict_proba(X_test))
        for rows in (X, da.from_array(X, (2500, -1)))
    )
    assert local < 0.7
    assert spread < 1.03 * local


@pytest.mark.parametrize(
    "options", [{"early_stopping": True, "batch_size": 32}, {"solver": "lbfgs"}], ids=str
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_network_regresses_on_blocks(client, options):
    X, y = table()
    network = clearfit.MLPRegressor(hidden_layer_sizes=16, max_iter=15, random_state=0, **options)
    assert (
        clone(network).fit(*in_blocks(X, y)).score(X, y)
        > clone(network).fit(X, y).score(X, y) - 0.03
    )


def killing_one_worker(X, marker):
    def read(block, block_id=None):
        if block_id[0] == 2 and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)
        return block

    return da.from_array(X, (500, -1)).map_blocks(read, meta=X[:0])


def test_a_lost_worker_changes_nothing(client, tmp_path):
    X, y = table(3)
    undisturbed = clearfit.LogisticRegression().fit(da.from_array(X, (500, -1)), y)
    disturbed = clearfit.LogisticRegression().fit(killing_one_worker(X, tmp_path / "killed"), y)
    assert (tmp_path / "killed").exists()
    np.testing.assert_array_equal(disturbed.coef_, undisturbed.coef_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_network_outlives_a_worker_that_held_its_rows(client, monkeypatch):
    from clearfit.cluster.relay import MixedRows

    train, killed = MixedRows.train, []

    def kill_and_train(rows, *arguments):
        if not killed:
            holder = next(worker for worker, keys in client.has_what().items() if keys)
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], 9)
        return train(rows, *arguments)

    monkeypatch.setattr(MixedRows, "train", kill_and_train)
    X, y = rings(4000, 0)
    network = clearfit.MLPClassifier((32,), max_iter=6, learning_rate_init=0.03, random_state=0)
    assert network.fit(da.from_array(X, (1000, -1)), y).score(X, y) > 0.65
    assert killed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["Int64", "boolean", "category"])
def test_labels_and_weights_may_have_pandas_own_types(dtype):
    X, y = table(2)
    frame = pd.DataFrame(X).assign(y=pd.Series(y).astype(dtype), w=pd.array(y + 1, "Int8"))
    frame = dd.from_pandas(frame.rename(columns=str), npartitions=2)
    model = clearfit.LogisticRegression().fit(frame[list("012345")], frame.y, frame.w)
    assert_same_fit(model, clearfit.LogisticRegression().fit(X, y, y + 1))


def test_unknown_chunk_sizes_are_scored_and_one_weight_stands_for_all():
    X, y = table()
    lazy_X, lazy_y = da.from_array(X, 1000), da.from_array(y, 1000)
    kept = lazy_X[lazy_y > 0], lazy_y[lazy_y > 0]
    expected = clearfit.Ridge().fit(X[y > 0], y[y > 0], 9.0).score(X[y > 0], y[y > 0])
    assert clearfit.Ridge().fit(*kept, 9.0).score(*kept) == pytest.approx(expected)


def test_complex_blocks_and_weightless_rows_are_refused():
    X, y = da.ones((9, 2)), np.arange(9.0)
    with pytest.raises(InputError, match="Complex"):
        clearfit.Ridge().fit(X * 1j, y)
    with pytest.raises(InputError, match="weight of zero"), np.errstate(invalid="ignore"):
        clearfit.MLPRegressor().fit(X, y, 0 * y)


def test_an_online_estimator_gathers_only_what_fits(monkeypatch):
    X, y = table()
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcdef")), npartitions=2)
    assert list(clearfit.SGDRegressor().fit(frame, y).feature_names_in_) == list("abcdef")
    monkeypatch.setattr("clearfit.cluster.memory.local_memory", lambda: X.nbytes)
    with pytest.raises(InputError, match="SGDRegressor needs these rows in one process"):
        clearfit.SGDRegressor().fit(frame, y)


def test_separation_is_named_in_a_table_too_large_to_gather(monkeypatch):
    monkeypatch.setattr("clearfit.cluster.memory.local_memory", lambda: 0)
    monkeypatch.setattr("clearfit.cluster.design._MOST_COPIED_ENTRIES", 0)
    X = np.random.default_rng(0).normal(size=(60, 3))
    with pytest.warns(clearfit.SeparationWarning, match="column 'x1'"):
        clearfit.LogisticRegression(penalty=None).fit(da.from_array(X, 30), X[:, 1] > 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_network_takes_several_labels_per_row():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = clearfit.MLPClassifier((), solver="lbfgs", max_iter=4, random_state=0)
    spread = clone(model).fit(da.from_array(X, 100), da.from_array(X > 0, 70))
    np.testing.assert_allclose(spread.predict_proba(X), model.fit(X, X > 0).predict_proba(X), 1e-5)
