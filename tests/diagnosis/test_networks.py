"""Faults of networks, and the health of layers against an independent computation."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_moons

import clearfit

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LAYER_CODES = {"vanishing_gradients", "exploding_gradients", "dead_units", "saturated_units"}
X, y = make_moons(400, noise=0.2, random_state=0)


def network(library, sizes, activation="relu", **options):
    options = {"max_iter": 20, "random_state": 0, **options}
    return library.MLPClassifier(sizes, activation, **options)


def test_vanishing_gradients(library, diagnosed, cured):
    model = network(library, (8,) * 6, "logistic")
    assert not LAYER_CODES & set(cured(model, X, y, "vanishing_gradients").codes)
    diagnosis = diagnosed(model, X, y)
    assert [layer.layer for layer in diagnosis.layers] == [1, 2, 3, 4, 5, 6, 7]
    assert not LAYER_CODES & set(diagnosed(network(library, (16, 16)), X, y).codes)


def test_exploding_gradients(library):
    model = network(library, (16,) * 6, max_iter=2).fit(X, y)
    model.coefs_ = [8 * weights for weights in model.coefs_]
    assert "exploding_gradients" in clearfit.diagnose(model, X, y).codes


def test_exploding_gradients_from_the_starting_weights(cured):
    model = network(clearfit, (16,) * 6, init=10.0, learning_rate_init=1e-5)
    assert not LAYER_CODES & set(cured(model, X, y, "exploding_gradients").codes)


def test_dead_units(library, diagnosed, cured):
    model = network(library, (32, 32), learning_rate_init=1)
    assert not LAYER_CODES & set(cured(model, X, y, "dead_units").codes)
    assert not LAYER_CODES & set(diagnosed(network(library, (32, 32)), X, y).codes)


def test_dead_units_are_counted(library):
    model = network(library, (40,)).fit(X, y)
    model.intercepts_[0][:] = np.where(np.arange(40) < 30, -100.0, 100.0)
    diagnosis = clearfit.diagnose(model, X, y)
    assert diagnosis.layers[0].dead_share == 0.75
    assert "30 of the 40" in str([finding.message for finding in diagnosis.findings])


@pytest.mark.parametrize("activation", ["tanh", "logistic"])
def test_saturated_units(library, diagnosed, cured, activation):
    model = network(library, (16, 16), activation, learning_rate_init=3)
    assert not LAYER_CODES & set(cured(model, X, y, "saturated_units").codes)
    assert "saturated_units" not in diagnosed(network(library, (16, 16), activation), X, y).codes


def test_raw_inputs_saturate_only_a_network_that_does_not_standardise(library, diagnosed):
    codes = set(diagnosed(network(library, (16,), "tanh"), 200 * X, y).codes)
    expected = set() if library is clearfit else {"unscaled_features", "saturated_units"}
    assert codes & {"unscaled_features", "saturated_units"} == expected


def test_a_network_that_memorises(cured):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(500, 20))
    labels = wide[:, 0] + rng.normal(size=500) > 0
    model = network(clearfit, (64, 64), max_iter=300)
    assert "overfitting" not in cured(model, wide, labels, "overfitting").codes


def test_a_network_too_small_or_stopped_too_soon(cured):
    small = network(clearfit, (1,), max_iter=1000, learning_rate_init=0.01)
    assert "underfitting" not in cured(small, X, y, "underfitting").codes
    large = network(clearfit, (128, 128), learning_rate_init=0.003, max_iter=3)
    assert cured(large, X, y, "not_converged").codes == []


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gradient_sizes_match_finite_differences(form):
    from sklearn.neural_network import MLPRegressor

    rows, target = X[:30], X[:30, 0] * X[:30, 1]
    model = MLPRegressor(hidden_layer_sizes=(3, 2), activation="tanh", max_iter=5, random_state=0)
    model.fit(rows, target)
    layers = clearfit.diagnose(model, form(rows), target).layers
    for layer, weights in zip(layers, model.coefs_, strict=True):
        slopes = []
        for at in np.ndindex(weights.shape):
            losses = []
            for step in 1e-6, -2e-6:
                weights[at] += step
                losses.append((model.predict(rows) - target) ** 2 / 2)
            weights[at] += 1e-6
            slopes.append((losses[0] - losses[1]) / 2e-6)
        assert layer.gradient_size == pytest.approx(np.sqrt(np.mean(np.square(slopes))), rel=1e-5)
