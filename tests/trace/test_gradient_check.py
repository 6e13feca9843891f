import numpy as np
import pytest
from scipy.special import expit

from clearfit import InputError, make_exercise

Y = np.array([1.0, 0.0])


@pytest.fixture
def problem(random_network):
    return random_network([3, 3, 3, 2], "sigmoid")


def student(network, x, slip=None, at=None, loss="squared_error"):
    """Backpropagation as a student writes it, with one slip in layer `at`."""
    values = [x]
    for weights, biases in zip(network.weights, network.biases, strict=True):
        values.append(expit(weights @ values[-1] + biases))
    weight_gradients, bias_gradients, delta = [], [], None
    for layer in (3, 2, 1):
        here, a = slip if layer == at else None, values[layer]
        if layer == 3:
            arriving = a - Y
        else:
            above = network.weights[layer]
            arriving = (above if here == "forgot .T" else above.T) @ delta
        slope = {"no slope": 1, "slope at a": expit(a) * (1 - expit(a))}.get(here, a * (1 - a))
        if layer == 3 and loss == "log_loss" and here != "kept slope":
            slope = 1
        delta = arriving * slope * {"minus": -1, "twice": 2, "mean": 1 / 3}.get(here, 1)
        gradient = np.outer(delta, values[layer - 1])
        if here == "typo":
            gradient[1, 0] *= 1.01
        weight_gradients.insert(0, gradient.T if here == "outer swapped" else gradient)
        bias_gradients.insert(0, -delta if here == "bias minus" else delta)
    return weight_gradients, bias_gradients


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_right_gradients_pass(problem, loss):
    network, x = problem
    check = network.check_gradients(x, Y, *student(network, x, loss=loss), loss=loss)
    assert (check.ok, check.layer) == (True, None)


@pytest.mark.parametrize("layer", [1, 2, 3])
@pytest.mark.parametrize(
    ("slip", "code", "words"),
    [
        ("minus", "sign", "wrong sign"),
        ("bias minus", "sign", "bias gradients have the wrong sign"),
        ("outer swapped", "transpose", "transposed"),
        ("no slope", "missing_slope", "activation's slope"),
        ("slope at a", "slope_of_output", "weighted sum"),
        ("twice", "factor", "factor of 2"),
        ("mean", "factor", "factor of 0.3333"),
        ("typo", "unknown", "neuron 2, input 1"),
    ],
)
def test_a_slip_is_named_at_the_layer_where_it_was_made(problem, layer, slip, code, words):
    network, x = problem
    check = network.check_gradients(x, Y, *student(network, x, slip, layer))
    assert (check.ok, check.layer, check.slip) == (False, layer, code)
    assert words in check.message


def test_an_error_sent_back_without_the_transpose(problem):
    network, x = problem
    check = network.check_gradients(x, Y, *student(network, x, "forgot .T", 1))
    assert (check.layer, check.slip) == (1, "transpose")


def test_a_slope_that_log_loss_cancels(problem):
    network, x = problem
    gradients = student(network, x, "kept slope", 3, "log_loss")
    assert network.check_gradients(x, Y, *gradients, loss="log_loss").slip == "extra_slope"


def test_working_by_hand_to_four_digits_passes(textbook):
    weights = [[[0.0006684, 0.001337], [0.0007498, 0.0015]], [0.08217, 0.08267]]
    assert textbook.check_gradients([0.05, 0.1], 0.01, weights, [[[0.01337], [0.015]], 0.1385]).ok


def test_zeros_and_gaps_do_not_pass_for_tiny_gradients(problem):
    network, x = problem
    network.weights[1] *= 1e-7
    for filler in (0.0, np.nan):
        weights, biases = student(network, x)
        weights[0][:] = filler
        assert network.check_gradients(x, Y, weights, biases).layer == 1


def test_a_missing_layer_is_refused(problem):
    network, x = problem
    weights, biases = student(network, x)
    with pytest.raises(InputError, match="list of 3 arrays"):
        network.check_gradients(x, Y, weights[1:], biases)


def test_exercises_worked_to_four_digits_pass_although_errors_cancel():
    rounded = np.vectorize(lambda value: float(f"{value:.4g}"))
    for seed in range(40):
        trace = make_exercise([2, 3, 2], seed).trace
        (W1, W2), (b1, b2) = trace.network.weights, trace.network.biases
        hidden = rounded(expit(rounded(W1 @ trace.x + b1)))
        output = rounded(expit(rounded(W2 @ hidden + b2)))
        last = rounded((output - trace.y) * output * (1 - output))
        first = rounded(W2.T @ last * hidden * (1 - hidden))
        weights = [rounded(np.outer(first, trace.x)), rounded(np.outer(last, hidden))]
        assert trace.network.check_gradients(trace.x, trace.y, weights, [first, last]).ok


@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_the_forgotten_half_is_suggested_for_squared_error_only(problem, loss):
    network, x = problem
    check = network.check_gradients(x, Y, *student(network, x, "twice", 3, loss), loss=loss)
    assert ("½" in check.message) == (loss == "squared_error")
