import _thread
import copy
import multiprocessing
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn import datasets, neural_network
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

import clearfit
from clearfit import DivergenceError, InputError, MLPClassifier, MLPRegressor
from clearfit.augment import Chain, Flip, Jitter, Shift

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

IRIS = datasets.load_iris(return_X_y=True)
DIABETES = datasets.load_diabetes(return_X_y=True, scaled=False)


def assert_same_weights(first, second, **tolerances):
    for a, b in zip(
        first.coefs_ + first.intercepts_, second.coefs_ + second.intercepts_, strict=True
    ):
        np.testing.assert_allclose(a, b, **(tolerances or {"rtol": 0}))


@pytest.mark.parametrize("estimator", [MLPClassifier, MLPRegressor])
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator(), on_fail=None, on_skip=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activation": "logistic", "alpha": 0.5},
        {"solver": "sgd", "activation": "tanh", "learning_rate": "invscaling", "power_t": 0.1},
        {
            "solver": "sgd",
            "learning_rate": "adaptive",
            "tol": 0.05,
            "n_iter_no_change": 2,
            "nesterovs_momentum": False,
        },
        {"solver": "lbfgs", "alpha": 1.0, "max_iter": 8},
    ],
)
@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel", "regression", "poisson"])
def test_unstandardised_fits_retrace_scikit_learn(kind, options):
    X, y = scale(IRIS[0]), IRIS[1]
    y = {"binary": y == 1, "multilabel": np.c_[y > 0, y < 2]}.get(kind, y)
    name = "MLPRegressor" if kind in ("regression", "poisson") else "MLPClassifier"
    options = {
        "hidden_layer_sizes": (7, 5),
        "max_iter": 25,
        "batch_size": 40,
        "shuffle": False,
        "random_state": 0,
    } | options
    options |= {"loss": "poisson"} if kind == "poisson" else {}
    weight = (
        np.random.default_rng(0).integers(1, 4, len(y))
        if options.get("solver") == "lbfgs"
        else None
    )
    theirs = getattr(neural_network, name)(**options).fit(X, y, weight)
    ours = globals()[name](**options, standardize=False, dtype="float64").fit(X, y, weight)
    assert_same_weights(ours, theirs, atol=1e-7)
    assert ours.loss_ == pytest.approx(theirs.loss_)
    assert (ours.n_iter_, ours.out_activation_, ours.n_layers_) == (
        theirs.n_iter_,
        theirs.out_activation_,
        4,
    )
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_early_stopping_on_iris(seed):
    X, y = scale(IRIS[0]), IRIS[1]
    assert MLPClassifier(early_stopping=True, random_state=seed).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("options", [{}, {"averaging": 0.8}, {"solver": "lbfgs"}])
def test_early_stopping_restores_the_best_weights(options):
    X, y = datasets.make_classification(160, flip_y=0.3, random_state=0)
    model = MLPClassifier(early_stopping=True, learning_rate_init=0.02, random_state=0, **options)
    curve = model.fit(X[:80], y[:80], X_val=X[80:], y_val=y[80:]).history_["validation_loss"]
    assert model.converged_
    assert curve.argmin() < len(curve) - 5
    assert log_loss(y[80:], model.predict_proba(X[80:])) == pytest.approx(curve.min(), rel=1e-5)
    assert model.best_validation_score_ == model.score(X[80:], y[80:])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"dropout": 0.2, "averaging": 0.9, "augment": Jitter()},
    ],
)
def test_resuming_is_exact(options):
    whole = MLPRegressor(max_iter=50, tol=0, random_state=0, **options).fit(*DIABETES)
    stepped = MLPRegressor(random_state=0, **options)
    warm = MLPRegressor(max_iter=1, warm_start=True, random_state=0, **options)
    for _ in range(50):
        stepped = pickle.loads(pickle.dumps(stepped.partial_fit(*DIABETES)))
        assert warm.fit(*DIABETES).coefs_
    assert_same_weights(stepped, whole)
    assert_same_weights(warm, whole)
    assert stepped.loss_curve_ == pytest.approx(whole.loss_curve_)


def test_cosine_runs_over_max_iter_and_starts_over():
    whole = MLPRegressor(learning_rate="cosine", max_iter=6, random_state=0).fit(*DIABETES)
    stepped = MLPRegressor(learning_rate="cosine", max_iter=6, random_state=0)
    for _ in range(6):
        stepped.partial_fit(*DIABETES)
    assert_same_weights(stepped, whole)
    rates = stepped.partial_fit(*DIABETES).history_["learning_rate"]
    assert rates[5] < rates[0] / 50
    assert rates[6] == rates[0]


def test_units_change_nothing_and_weights_apply_to_raw_inputs():
    X, y = DIABETES
    odd_X, odd_y = X * np.geomspace(1e-8, 1e8, 10) + np.geomspace(1e-2, 1e14, 10), y * 1e-9 + 1
    plain, odd = (
        MLPRegressor(max_iter=30, random_state=0).fit(*rows) for rows in [(X, y), (odd_X, odd_y)]
    )
    np.testing.assert_allclose((odd.predict(odd_X) - 1) * 1e9, plain.predict(X), atol=0.5)
    features = np.maximum(X @ plain.coefs_[0] + plain.intercepts_[0], 0)
    np.testing.assert_allclose(plain.hidden(X, 1), features, atol=1e-5)
    np.testing.assert_allclose(
        plain.predict(X), features @ plain.coefs_[1][:, 0] + plain.intercepts_[1], rtol=1e-5
    )


def test_edited_weights_are_used():
    X, y = IRIS
    model = MLPClassifier((4,), "tanh", max_iter=3, random_state=0).fit(X, y)
    model.coefs_[0][1] = 0.3
    model.intercepts_ = [np.ones(4), np.arange(3)]
    expected = softmax(np.tanh(X @ model.coefs_[0] + 1) @ model.coefs_[1] + np.arange(3), axis=1)
    np.testing.assert_allclose(copy.deepcopy(model).predict_proba(X), expected, atol=1e-6)
    assert model.partial_fit(X, y).loss_ == pytest.approx(log_loss(y, expected), rel=1e-4)


@pytest.mark.parametrize(
    "store", [sparse.csr_matrix, sparse.csc_array, pd.DataFrame, np.asfortranarray]
)
def test_storage_changes_nothing(store):
    X, y = datasets.load_digits(return_X_y=True)
    dense, other = (
        MLPClassifier((9,), "tanh", max_iter=3, random_state=0, dtype="float64").fit(rows, y)
        for rows in (X, store(X))
    )
    np.testing.assert_allclose(other.predict_proba(store(X)), dense.predict_proba(X), atol=1e-8)


def test_a_column_that_was_constant_has_no_say():
    X, y = np.c_[IRIS[0], np.zeros(150)], IRIS[1]
    model = MLPClassifier(max_iter=20, random_state=0).fit(X, y)
    np.testing.assert_array_equal(
        model.predict_proba(X + np.eye(5)[4] * 255), model.predict_proba(X)
    )


def test_class_weights_equal_repeated_rows():
    X, y = IRIS
    options = {"batch_size": 1000, "max_iter": 20, "random_state": 0, "dtype": "float64"}
    rows = np.arange(150).repeat(np.where(y == 2, 3, 1))
    weighted = MLPClassifier(class_weight={2: 3}, **options).fit(X, y)
    assert_same_weights(weighted, MLPClassifier(**options).fit(X[rows], y[rows]), atol=1e-9)


def test_one_vs_rest_and_several_targets():
    X, y = IRIS
    model = MLPClassifier(multi_class="ovr", learning_rate_init=0.01, random_state=0).fit(X, y)
    assert (model.out_activation_, model.n_outputs_) == ("logistic", 3)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X, y) > 0.95
    targets = X[:, 2:] * [1e6, 1e-6]
    assert MLPRegressor(random_state=0).fit(X, targets).score(X, targets) > 0.98


@pytest.mark.parametrize("option", [{"l1": 0.05}, {"weight_decay": 5.0}, {"alpha": 10.0}])
def test_penalties_shrink_the_weights(option):
    plain, shrunk = (
        MLPClassifier(max_iter=100, random_state=0, **o).fit(*IRIS) for o in ({}, option)
    )
    assert np.abs(shrunk.coefs_[1]).sum() < 0.8 * np.abs(plain.coefs_[1]).sum()


def test_initialisations():
    options = {"max_iter": 1, "learning_rate_init": 1e-12, "random_state": 0}
    assert MLPClassifier((200, 200), init="he", **options).fit(*IRIS).coefs_[
        1
    ].var() == pytest.approx(2 / 200, rel=0.05)
    assert not MLPClassifier(init="zero").fit(*IRIS).coefs_[0].any()


@pytest.mark.parametrize(
    "options", [{"solver": "sgd", "learning_rate_init": 5.0}, {"learning_rate_init": 1e3}]
)
def test_a_blow_up_raises_and_leaves_no_model(options):
    model = MLPRegressor(random_state=0, **options)
    with pytest.raises(DivergenceError, match="learning_rate_init"):
        model.fit(*DIABETES)
    assert not hasattr(model, "coefs_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden_layer_sizes": (4, 0)}, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": (10**6, 10**6)}, "limit"),
        ({"dropout": 1}, "dropout"),
        ({"solver": "lbfgs", "dropout": 0.1}, "dropout"),
        ({"dtype": "int8"}, "dtype"),
        ({"early_stopping": True, "validation_fraction": 0.001}, "validation_fraction"),
        ({"augment": Shift((3, 3))}, "shape"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(InputError, match=message):
        MLPClassifier(**options).fit(*IRIS)


def test_overflow_at_prediction_is_an_error():
    with pytest.raises(InputError, match="Row 1"):
        MLPClassifier(max_iter=1).fit(*IRIS).predict(np.array([[1.0] * 4, [1e300] * 4]))


def wide_fit(seed):
    X, y = datasets.make_classification(3000, 30, random_state=0)
    return MLPClassifier((128, 128), max_iter=3, random_state=seed).fit(X, y).predict_proba(X)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_workers_get_the_same_models():
    expected = [wide_fit(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(wide_fit, range(4))), expected)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        np.testing.assert_array_equal(pool.map_async(wide_fit, range(4)).get(60), expected)


def test_grid_search_in_worker_processes():
    search = GridSearchCV(MLPClassifier(random_state=0), {"alpha": [1e-4, 1e3]}, cv=3, n_jobs=2)
    assert search.fit(*IRIS).best_params_ == {"alpha": 1e-4}


def test_an_interrupt_ends_an_endless_fit(request):
    # A test run that was started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    X, y = datasets.make_classification(5000, random_state=0)
    wide_fit(0)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        MLPClassifier((256, 256), max_iter=10**9, n_iter_no_change=np.inf).fit(X, y)


def test_image_augmenters():
    image, rng = np.zeros((5, 7)), np.random.default_rng(0)
    image[2, 2] = 1
    X, y = np.tile(image.ravel(), (300, 1)), np.arange(300)

    def places(augment):
        moved, labels = augment(X, y, rng)
        assert labels is y
        assert (moved.sum(axis=1) == 1).all()
        return {divmod(int(at), 7) for at in moved.argmax(axis=1)}

    assert places(Shift((5, 7), 1)) == {(row, column) for row in (1, 2, 3) for column in (1, 2, 3)}
    assert places(Flip((5, 7))) == {(2, 2), (2, 4)}
    assert places(Chain((Flip((5, 7), probability=1), Flip((5, 7), vertical=True)))) == {(2, 4)}
    assert (image.ravel() == X).all()


@pytest.mark.parametrize("row", [[0.0, 0.0], [0.0, 2.0]])
def test_a_stream_may_start_with_one_sparse_row(row):
    dense, stored = (
        MLPRegressor(random_state=0).partial_fit(form([row]), [1.0])
        for form in (np.array, sparse.csr_array)
    )
    assert_same_weights(dense, stored, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_jitter_leaves_a_constant_column_constant(dtype):
    X = np.c_[np.arange(5000), np.full(5000, 0.1)].astype(dtype)
    noise = Jitter()(X, None, np.random.default_rng(0))[0] - X
    assert noise.dtype == dtype
    assert noise.std(axis=0) == pytest.approx([144, 0], rel=0.05, abs=0)


@pytest.mark.parametrize("option", [{"alpha": 1e6}, {"l1": 1e3}])
def test_a_large_penalty_is_no_blow_up(option):
    curve = MLPClassifier(max_iter=5, random_state=0, **option).fit(*IRIS).loss_curve_
    assert 1e4 < curve[-1] < curve[0]


def test_a_gradual_blow_up_raises_under_augmentation():
    options = {"solver": "sgd", "learning_rate_init": 1.0, "augment": Jitter(), "random_state": 0}
    with pytest.raises(DivergenceError, match="learning_rate_init"):
        MLPRegressor(hidden_layer_sizes=(), **options).fit(DIABETES[0][:150], DIABETES[1][:150])


def test_an_old_average_does_not_undo_edited_weights():
    X, y = DIABETES
    model = MLPRegressor(averaging=0.99, max_iter=30, random_state=0).fit(X, y)
    model.intercepts_[-1] += 1000
    assert model.partial_fit(X, y).predict(X).mean() > 1000


def test_an_old_average_is_not_validated_once_averaging_is_off():
    model = MLPRegressor(averaging=0.9, max_iter=2, warm_start=True, random_state=0).fit(*DIABETES)
    model.set_params(averaging=0, early_stopping=True, max_iter=50)
    assert model.fit(*DIABETES).score(*DIABETES) > 0.4


def test_a_spent_adaptive_rate_starts_over():
    X, y = DIABETES
    options = {"solver": "sgd", "learning_rate": "adaptive", "learning_rate_init": 0.01}
    model = MLPRegressor(**options, max_iter=2000, warm_start=True, random_state=0)
    assert model.fit(X, y).history_["learning_rate"][-1] <= 1e-6
    assert model.fit(X, 300 - y).score(X, 300 - y) > 0.4


def test_an_interrupted_warm_start_shows_the_weights_that_predict():
    def interrupt(epoch, loss):
        raise KeyboardInterrupt

    X, y = DIABETES
    model = MLPRegressor(max_iter=1, warm_start=True, random_state=0).fit(X, y)
    assert model.coefs_
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, on_epoch=interrupt)
    np.testing.assert_allclose(model.network_.predict(X)[:, 0], model.predict(X), rtol=1e-4)


def test_a_stream_may_start_with_one_row_and_biases_of_zero():
    X, y = IRIS[0][:, :3], IRIS[0][:, 3]
    model = MLPRegressor(init="he", learning_rate_init=0.01, random_state=0)
    model.partial_fit(X[:1], y[:1])
    for _ in range(100):
        model.partial_fit(X, y)
    assert model.score(X, y) > 0.8


def test_sparse_labels_can_be_augmented():
    X, y = IRIS[0], np.c_[IRIS[1] > 0, IRIS[1] < 2]
    dense, stored = (
        MLPClassifier(augment=Jitter(), max_iter=2, random_state=0).fit(X, labels)
        for labels in (y, sparse.csr_array(y))
    )
    assert_same_weights(dense, stored)


@pytest.mark.parametrize("activation", ["relu", "logistic"])
@pytest.mark.parametrize("y", [IRIS[1], IRIS[1] > 0])
def test_no_hidden_layer_retraces_scikit_learn(activation, y):
    options = {"max_iter": 3, "shuffle": False, "random_state": 0}
    ours = MLPClassifier((), activation, standardize=False, dtype="float64", **options)
    theirs = neural_network.MLPClassifier((), activation, **options)
    assert_same_weights(ours.fit(IRIS[0], y), theirs.fit(IRIS[0], y), atol=1e-7)


def test_validation_weights_need_validation_rows():
    with pytest.raises(InputError, match="sample_weight_val"):
        MLPClassifier(early_stopping=True).fit(*IRIS, sample_weight_val=np.ones(15))


@pytest.mark.parametrize("limit", ["max_iter", "max_fun"])
def test_the_warning_names_the_limit_that_was_reached(limit):
    with pytest.warns(UserWarning, match=f"Raise {limit}"):
        MLPRegressor(solver="lbfgs", random_state=0, **{limit: 5}).fit(*DIABETES)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_weights_assigned_before_any_fit_predict_and_train_as_in_scikit_learn(name):
    X, y = IRIS
    options = {"hidden_layer_sizes": (5,), "solver": "sgd", "momentum": 0, "shuffle": False}
    classes = {"classes": [0, 1, 2]} if name == "MLPClassifier" else {}
    theirs = getattr(neural_network, name)(**options, random_state=0).partial_fit(X, y, **classes)
    ours = globals()[name](**options, dtype="float64")
    ours.coefs_ = copy.deepcopy(theirs.coefs_)
    assert not hasattr(ours, "intercepts_")
    ours.intercepts_ = copy.deepcopy(theirs.intercepts_)
    method = "predict_proba" if classes else "predict"
    np.testing.assert_allclose(getattr(copy.deepcopy(ours), method)(X), getattr(theirs, method)(X))
    assert_same_weights(ours.partial_fit(X, y, **classes), theirs.partial_fit(X, y), atol=1e-12)


def test_a_slow_blow_up_over_many_calls_raises():
    X, y = DIABETES[0][:150], DIABETES[1][:150]
    model = MLPRegressor(hidden_layer_sizes=(), solver="sgd", learning_rate_init=0.6, momentum=0)
    with pytest.raises(DivergenceError, match="learning_rate_init"):
        [model.partial_fit(X, y) for _ in range(60)]


def test_harder_rows_and_edited_weights_are_no_blow_up():
    X, y = DIABETES
    model = MLPRegressor(random_state=0).partial_fit(X, y)
    assert model.partial_fit(X * 1e3, y * 1e4).loss_ > 1e6
    model.intercepts_[-1] += 1e7
    assert model.partial_fit(X, y).loss_ > 1e6


@pytest.mark.parametrize("unit", [2.0**-200, 2.0**200])
def test_the_unit_of_the_weights_acts_only_through_alpha(unit):
    weight = np.random.default_rng(0).uniform(0.1, 2, len(DIABETES[1]))
    plain, scaled = (
        MLPRegressor(alpha=size, max_iter=5, random_state=0).fit(*DIABETES, weight * size)
        for size in (1.0, unit)
    )
    assert_same_weights(plain, scaled)
    with pytest.raises(InputError, match="sample_weight"):
        MLPRegressor().fit(*DIABETES, weight * 1e-60)


def test_a_model_saved_without_its_training_state_predicts_and_learns_on(tmp_path):
    X, y = DIABETES
    model = MLPRegressor(max_iter=30, random_state=0).fit(X, y)
    clearfit.save(model, tmp_path / "model", training=False)
    loaded = clearfit.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.partial_fit(X, y).loss_ == pytest.approx(model.loss_, rel=0.1)
    assert len(loaded.loss_curve_) == 31
