"""What belongs to a row stays with it, whatever the Dask graph does to the order of the rows."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

import clearfit
from clearfit import InputError
from clearfit.cluster.inputs import design_of

COLUMNS = ["a", "b"]
GRAPHS = {
    "merge": lambda frame: frame.merge(dd.from_pandas(pd.DataFrame({"key": range(9)}), 3)),
    "set_index": lambda frame: frame.set_index("key"),
    "shuffle": lambda frame: frame.shuffle("key"),
    "sort": lambda frame: frame.sort_values("key"),
    "unseeded": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1)),
}


def table():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 600))
    frame = pd.DataFrame({"a": a, "b": b, "y": 2 * a - b + 0.1 * noise, "key": np.arange(600) % 9})
    return frame.assign(w=1 + a**2, group=(a > 0) + 2 * (b > 0))


def assert_in_step(rows):
    design = design_of(rows[COLUMNS], 2 * rows.a, rows.w, offset=rows.b, groups=rows.group + 5)
    found = design.gather()
    a, b = found.X.T
    assert len(a) == 600
    np.testing.assert_array_equal(
        [found.y, found.weight, found.offset, found.group],
        [2 * a, 1 + a**2, b, (a > 0) + 2 * (b > 0)],
    )
    return design


@pytest.mark.parametrize("graph", GRAPHS)
def test_rows_stay_whole_on_threads(graph):
    assert_in_step(GRAPHS[graph](dd.from_pandas(table(), 4)))


@pytest.mark.parametrize("graph", ["merge", "sort"])
def test_rows_stay_whole_on_a_cluster(client, graph):
    rows = GRAPHS[graph](dd.from_pandas(table(), 4))
    assert_in_step(rows)
    assert clearfit.Ridge().fit(rows[COLUMNS], rows.y).score(rows[COLUMNS], rows.y) > 0.99


def test_rows_stay_whole_when_only_the_middle_ones_are_shuffled():
    first, middle, last = (dd.from_pandas(table()[at : at + 200], 4) for at in (0, 200, 400))
    assert_in_step(dd.concat([first, middle.shuffle("key"), last]))


def test_an_array_of_unknown_width_is_predicted():
    X, y = da.from_array(table()[COLUMNS].to_numpy(), 200), table().y.to_numpy()
    X = X[:, X.std(axis=0) > 0]
    assert np.abs(clearfit.Ridge().fit(X, y).predict(X).compute() - y).max() < 0.5


def test_rows_that_are_shuffled_on_every_pass_keep_their_places(monkeypatch):
    monkeypatch.setattr("clearfit.cluster.design.has_room_for", lambda size: False)
    design = assert_in_step(dd.from_pandas(table(), 6).shuffle("key"))
    np.testing.assert_array_equal(design.gather().X, design.gather().X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "name",
    ["Lasso", "SGDRegressor", "LMSRegressor", "SGDClassifier", "Perceptron", "LogisticRegression"],
)
def test_every_kind_of_estimator_fits_and_scores_a_shuffled_frame(name):
    rows, model = dd.from_pandas(table(), 4).shuffle("key"), getattr(clearfit, name)()
    y = rows.y if name.endswith(("Lasso", "Regressor")) else rows.y > 0
    model.set_params(**{"alpha": 0.01} if name == "Lasso" else {})
    assert model.fit(rows[COLUMNS], y).score(rows[COLUMNS], y, rows.w) > 0.95


def test_groups_reach_the_splitter():
    frame, model = table(), clearfit.RidgeCV([1.0, 300.0], cv=GroupKFold(2))
    spread, local = (
        clone(model).fit(rows[COLUMNS], rows.y, rows.w, groups=rows.group).cv_loss_
        for rows in (dd.from_pandas(frame, 4).shuffle("key"), frame)
    )
    np.testing.assert_allclose(spread, local)


def test_two_runs_of_a_shuffle_are_refused():
    rows = dd.from_pandas(table(), 4).shuffle("key")
    X, y = rows[COLUMNS], rows.y
    for pair in [(X.to_dask_array(), y.to_dask_array()), (X, y.compute()), (X.compute(), y)]:
        with pytest.raises(InputError, match="persist"):
            clearfit.Ridge().fit(*pair)
    held = rows.persist()
    assert clearfit.Ridge().fit(held[COLUMNS].values, held.y.compute()).coef_[0] > 1.9


def test_an_aggregate_that_shuffles_does_not_count():
    frame = table()
    rows = dd.from_pandas(frame, 4)
    X = rows[COLUMNS] / rows.key.nunique()
    assert clearfit.LinearRegression().fit(X, frame.y).coef_[0] == pytest.approx(18, rel=0.01)
