import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import cross_decomposition, linear_model, neural_network

import clearfit
from clearfit import InputError, Network

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]
ORACLES = {
    "identity": lambda z: z,
    "sigmoid": expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, z / 100),
    "silu": lambda z: z * expit(z),
    "softmax": softmax,
}


def test_textbook_sigmoid_network(textbook):
    trace = textbook.trace([0.05, 0.1], 0.01, loss="squared_error", learning_rate=0.5)
    assert_allclose(trace.activations[0], [0.593269992, 0.596884378], atol=1e-9, rtol=0)
    assert_allclose(trace.activations[1], [0.751365070], atol=1e-9, rtol=0)
    assert trace.loss == pytest.approx(0.274811083, abs=1e-9)
    assert_allclose(trace.weight_gradients[1], [[0.082167041, 0.082667628]], atol=1e-9, rtol=0)
    assert_allclose(trace.bias_gradients[0], [0.013367920, 0.014996075], atol=1e-9, rtol=0)
    assert_allclose(trace.updated.weights[1], [[0.35891648, 0.408666186]], atol=1e-9, rtol=0)
    assert_array_equal(textbook.weights[1], [[0.4, 0.45]])


@pytest.mark.parametrize("activation", ["sigmoid", "step"])
def test_textbook_xor_from_or_and_nand(activation):
    weights, biases = [[[20, 20], [-20, -20]], [[20, 20]]], [[-10, 30], [-30]]
    outputs = Network(weights, biases, [activation] * 2).predict(CORNERS)
    assert_allclose(outputs, [[0], [1], [1], [0]], atol=1e-4 * (activation == "sigmoid"))
    hidden = Network(weights[:1], biases[:1], activation).predict(CORNERS).round()
    assert_array_equal(hidden.T, [[0, 1, 1, 1], [1, 1, 1, 0]])


def test_textbook_xor_by_relu():
    network = Network([[[1, 1], [1, 1]], [[1, -2]]], [[0, -1], [0]], ["relu", "identity"])
    assert_array_equal(network.predict(CORNERS), np.array([[0.0], [1], [1], [0]]), strict=True)


def test_textbook_counts():
    counts = Network([np.ones((4, 3)), np.ones((2, 4))], [np.ones(4), np.ones(2)], "relu").counts
    assert (counts.neurons, counts.weights, counts.biases, counts.parameters) == (6, 20, 6, 26)


def loss_of(network, x, y, loss):
    for weights, biases, name in zip(
        network.weights, network.biases, network.activations, strict=True
    ):
        x = ORACLES[name](weights @ x + biases)
    if loss == "squared_error":
        return 0.5 * np.sum((x - y) ** 2)
    return -y @ np.log(x) - (name == "sigmoid") * (1 - y) @ np.log1p(-x * (name == "sigmoid"))


@given(
    st.lists(st.integers(1, 10), min_size=2, max_size=4),
    st.sampled_from(list(ORACLES)[:-1]),
    st.sampled_from(
        [
            *((name, "squared_error") for name in ORACLES),
            ("sigmoid", "log_loss"),
            ("softmax", "log_loss"),
        ]
    ),
)
def test_gradients_match_finite_differences(random_network, sizes, hidden, ending):
    last, loss = ending
    network, x = random_network(sizes, [*[hidden] * (len(sizes) - 2), last])
    y = np.eye(sizes[-1])[0]
    trace = network.trace(x, y, loss, learning_rate=0.1)
    assert trace.loss == pytest.approx(loss_of(network, x, y, loss))
    assert trace.updated_loss == pytest.approx(loss_of(trace.updated, x, y, loss))
    for values, gradient in zip(
        network.weights + network.biases, trace.weight_gradients + trace.bias_gradients, strict=True
    ):
        direction = np.random.default_rng(0).normal(size=values.shape)
        values += 1e-6 * direction
        above = loss_of(network, x, y, loss)
        values -= 2e-6 * direction
        below = loss_of(network, x, y, loss)
        values += 1e-6 * direction
        assert np.sum(gradient * direction) == pytest.approx((above - below) / 2e-6, abs=1e-6)


def test_a_softmax_target_may_be_a_class(random_network):
    network, x = random_network([2, 3], ["softmax"])
    assert_array_equal(network.trace(x, 2, "log_loss").y, [0, 0, 1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: clearfit.MLPClassifier((3,), max_iter=5, dtype="float64", random_state=0),
        lambda: neural_network.MLPClassifier((3,), "logistic", max_iter=5, random_state=0),
        linear_model.LogisticRegression,
        lambda: clearfit.LogisticRegression(fit_intercept=False),
    ],
)
def test_a_fitted_model_gives_its_network(make):
    X = np.random.default_rng(0).normal(5, 3, (30, 2))
    model = make().fit(X, np.arange(30) % 3)
    assert_allclose(Network.from_model(model).predict(X), model.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("library", [clearfit, linear_model])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Ridge", {}),
        ("PoissonRegressor", {}),
        ("GammaRegressor", {"fit_intercept": False}),
        ("TweedieRegressor", {"power": 0}),
        ("TweedieRegressor", {"power": 1.5}),
    ],
)
def test_a_regressor_keeps_its_link(library, name, options):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    model = getattr(library, name)(**options).fit(X, np.exp(X["a"] / 2))
    assert_allclose(Network.from_model(model).predict(X)[:, 0], model.predict(X))


@pytest.mark.parametrize("library", [clearfit, linear_model])
@pytest.mark.parametrize(
    ("loss", "classes", "activation"),
    [
        ("log_loss", 2, "sigmoid"),
        ("log_loss", 3, "sigmoid"),
        ("hinge", 2, "step"),
        ("modified_huber", 2, "step"),
        ("hinge", 3, "identity"),
    ],
)
def test_a_sparsified_classifier_gives_its_network(library, loss, classes, activation):
    X = np.random.default_rng(0).normal(size=(30, 4))
    model = library.SGDClassifier(loss, alpha=0.1, random_state=0).fit(X, np.arange(30) % classes)
    weights = model.coef_.copy()
    network = Network.from_model(model.sparsify())
    assert network.activations == [activation]
    assert_array_equal(network.weights[0], weights)


def test_a_model_that_no_layer_computes_is_refused():
    X = np.random.default_rng(0).normal(5, 1, (30, 2))
    with pytest.raises(InputError, match="predicts neither"):
        Network.from_model(cross_decomposition.PLSRegression(1).fit(X, X[:, 0]))
    for unfitted in clearfit.Ridge(), clearfit.MLPRegressor(), neural_network.MLPRegressor():
        with pytest.raises(InputError, match="not a fitted"):
            Network.from_model(unfitted)


def test_a_network_can_be_pickled(textbook):
    assert_array_equal(
        pickle.loads(pickle.dumps(textbook)).predict(CORNERS), textbook.predict(CORNERS)
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([], [], []), "one entry for each layer"),
        (([np.ones((3, 2)), np.ones((3, 1))], [[0] * 3, [0]], "relu"), r"\(outputs, inputs\)"),
        (([np.ones((3, 2))], [[0, 0]], "relu"), "biases of layer 1 must hold 3 numbers"),
        (([[[1, 2], [3]]], [[0, 0]], "relu"), "equal length"),
        (([[[np.nan]]], [0], "relu"), "finite"),
        (([[[1]]], [0], ["relu", "relu"]), "1 layer"),
        (([[[1]]], [0], "swish"), "no activation 'swish'"),
        (([[[1]], [[1]]], [0, 0], "softmax"), "last layer"),
    ],
)
def test_a_malformed_network_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Network(*arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1, 2, 3], 0), "x must hold 2 numbers"),
        (([1, 2], [0, 1]), "y must hold 1 number"),
        (([1, 2], 0, "hinge"), "squared_error or log_loss"),
        (([1, 2], 2, "log_loss"), "from 0 to 1"),
        (([1, 2], 0, "log_loss", -1), "at least 0"),
        (([1, 2], 1e200), "overflows"),
    ],
)
def test_a_malformed_example_is_refused(textbook, arguments, cause):
    with pytest.raises(InputError, match=cause):
        textbook.trace(*arguments)
