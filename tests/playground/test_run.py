import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import clearfit
from clearfit import DivergenceError, InputError
from clearfit.playground import Run
from clearfit.playground.features import FEATURES, REACH

DATASETS = ["circle", "xor", "blobs", "spiral", "plane", "hills", "apart", "slope"]


def replayed(run):
    names = {}
    exec(run.script(), names)
    return names["run"]


@pytest.mark.parametrize("dataset", DATASETS)
def test_each_built_in_set_can_be_learned(dataset):
    run = Run(dataset=dataset, classes=3, layers=[8, 8], optimiser="adam", learning_rate=0.01)
    before = run.now.test_loss
    run.train(300)
    assert run.now.test_loss < 0.25 * before


@pytest.mark.parametrize("dataset", DATASETS)
def test_noisy_points_stay_on_the_map(dataset):
    run = Run(dataset=dataset, noise=50, train_share=30)
    assert np.abs(run.points.coordinates).max() <= REACH
    assert (len(run.training.y), len(run.test.y)) == (150, 350)


def test_a_full_batch_epoch_is_the_mean_of_the_traces_of_its_points():
    run = Run(train_share=10, batch_size=50, learning_rate=0.1, classes=3)
    traces = [
        run.network.trace(x, y, "log_loss", 0.1)
        for x, y in zip(run.training.X, run.training.y, strict=True)
    ]
    assert run.now.train_loss == pytest.approx(np.mean([trace.loss for trace in traces]))
    run.train(1)
    assert_allclose(run.network.weights[0], np.mean([t.updated.weights[0] for t in traces], axis=0))


def test_rewinding_and_going_on_gives_the_same_run():
    run = Run(optimiser="adam", dropout=0.1)
    run.train(200)
    end, checkpoints = run.model.parameters.copy(), len(run.checkpoints)
    run.rewind(20)
    assert (run.now.epoch, len(run.checkpoints)) == (20, checkpoints)
    for _ in range(60):
        run.train(3)
    assert_array_equal(run.model.parameters, end)
    assert len(run.checkpoints) == checkpoints < 110


def test_the_script_repeats_changes_edits_and_rewinds():
    run = Run(dataset="spiral", features=["x1", "sin_x2"], optimiser="momentum", noise=10, seed=4)
    run.train(70)
    run.rewind(30)
    run.change(learning_rate=0.01, optimiser="adam", dropout=0.2, batch_size=7, l1=0.001)
    run.train(15)
    run.set_weight(1, 0, 3, -2.5)
    run.set_weight(0, 1, None, 0.5)
    run.train(40)
    again = replayed(run)
    assert again.now.epoch == 85
    assert_array_equal(again.model.parameters, run.model.parameters)


def test_an_edit_can_be_rewound():
    run = Run()
    before = run.network.weights[1][0, 3]
    run.set_weight(1, 0, 3, 9.0)
    assert run.network.weights[1][0, 3] == 9
    run.rewind(0)
    assert run.network.weights[1][0, 3] == before


def test_divergence_leaves_a_run_that_can_go_on():
    run = Run(dataset="plane", activation="identity", learning_rate=10)
    with pytest.raises(DivergenceError, match="Lower the rate"):
        run.train(100)
    run.change(learning_rate=0.003)
    run.train(50)
    assert run.now.test_loss < 0.01


@pytest.mark.parametrize(
    "settings",
    [{"classes": 2}, {"classes": 4, "loss": "squared_error"}, {"dataset": "hills", "layers": []}],
)
def test_the_model_file_predicts_as_the_playground_does(tmp_path, settings):
    run = Run(features=list(FEATURES), learning_rate=1e-4, **settings)
    run.train(5)
    clearfit.save(run.estimator(), tmp_path / "model.clearfit")
    model = clearfit.load(tmp_path / "model.clearfit")
    x1, x2 = run.points.coordinates[:20].T
    rows = pl.DataFrame(
        {name: eval(name, {"sin": np.sin, "x1": x1, "x2": x2}) for name in model.feature_names_in_}
    )
    expected = run.model.predict(run.training.X[:20])
    found = model.predict_proba(rows) if run.points.classes else model.predict(rows)[:, None]
    assert_allclose(found[:, -expected.shape[1] :], expected, atol=1e-12)


@pytest.fixture
def fruit(tmp_path):
    random = np.random.default_rng(0)
    weight, width = random.uniform(100, 300, 200), random.uniform(0.01, 0.02, 200)
    table = pl.DataFrame(
        {
            "id": range(200),
            "weight": weight,
            "width": width,
            "price": 1000 + 3 * weight,
            "size": np.select([weight < 160, weight < 240], ["a little", "Medium"], "Big"),
            "kind": np.where(width > 0.015, "apple", "Pear"),
        }
    )
    table.write_csv(tmp_path / "fruit.csv", separator=";", decimal_comma=True)
    return tmp_path / "fruit.csv", table


@pytest.mark.parametrize("target", ["kind", "size", "price"])
def test_a_model_of_a_file_works_in_the_files_units(fruit, target):
    path, table = fruit
    run = Run(path, target=target)
    assert (run.settings.x1, run.settings.x2) == ("weight", "width")
    run.train(200)
    assert run.estimator().score(table["weight", "width"], table[target]) > 0.93
    assert_array_equal(replayed(run).model.parameters, run.model.parameters)


def test_only_a_column_that_clashes_is_chosen_afresh(fruit):
    settings = Run(fruit[0], x1="WEIGHT", x2="width", target="weight").settings
    assert (settings.x1, settings.x2, settings.target) == ("price", "width", "weight")


def test_rows_with_gaps_are_left_out_and_counted(shared_data):
    run = Run(shared_data / "tables/penguins.csv")
    assert run.points.classes == ["Adelie", "Chinstrap", "Gentoo"]
    assert "Rows left out for a gap: 2." in run.points.notes


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"x1": "kind", "target": "size"}, "cannot be drawn"),
        ({"target": "wieght"}, "weight"),
        ({"task": "regression"}, "holds text"),
        ({"target": "price", "task": "classification"}, "up to 8"),
    ],
)
def test_columns_that_cannot_be_used_are_refused(fruit, settings, cause):
    with pytest.raises(InputError, match=cause):
        Run(fruit[0], **settings)


def test_a_huge_hand_set_weight_is_no_blow_up():
    run = Run(dataset="plane", layers=[], learning_rate=1e-4)
    run.train(1)
    run.set_weight(0, 0, 0, 5000.0)
    before = run.now.train_loss
    run.train(2)
    assert run.now.train_loss < before


@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
@pytest.mark.parametrize("settings", [{}, {"classes": 4}, {"dataset": "hills"}])
def test_the_points_losses_add_up_to_the_engines(loss, settings):
    run = Run(loss=loss, **settings)
    run.train(5)
    losses = [part.mean() for part in np.split(run.losses(), [run.cut])]
    assert losses == pytest.approx([run.now.train_loss, run.now.test_loss])


def test_rewinding_counts_from_the_end_as_a_list_does():
    run = Run()
    run.train(3)
    run.rewind(-1)
    run.train(1)
    assert [checkpoint.epoch for checkpoint in run.checkpoints] == [0, 1, 2, 3, 4]
