import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from clearfit.errors import DivergenceError
from clearfit.maths.optimisers import Adam, Momentum
from clearfit.maths.schedules import Constant, Cosine
from clearfit.network.data import Data, standardisation
from clearfit.network.gradient import FullBatch, backpropagate
from clearfit.network.layout import Architecture
from clearfit.network.model import Model
from clearfit.network.trainer import Hyperparameters, Trainer
from tests.network import reference

HIDDEN = ["identity", "relu", "leaky_relu", "sigmoid", "tanh", "silu"]
HEADS = [
    ("identity", "squared_error"),
    ("tanh", "squared_error"),
    ("softmax", "squared_error"),
    ("sigmoid", "log_loss"),
    ("softmax", "log_loss"),
    ("exp", "poisson"),
]


def problem(sizes, hidden="tanh", head=HEADS[4], rows=37, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    architecture = Architecture(sizes, (*[hidden] * (len(sizes) - 2), head[0]), head[1])
    X = rng.normal(size=(rows, sizes[0])) * (rng.random((rows, sizes[0])) < 0.7)
    Y = np.eye(sizes[-1])[rng.integers(sizes[-1], size=rows)]
    scaling = (rng.normal(size=sizes[0]) / 4, rng.uniform(0.5, 1.5, sizes[0]))
    model = Model(architecture, dtype, scaling).initialise("glorot", rng)
    return model, Data(X, Y, rng.uniform(0.1, 2, rows)), (X - scaling[0]) * scaling[1]


def layers_of(model):
    return [layer.astype(float) for layer in model.unpack(model.parameters)]


@pytest.mark.parametrize("head", HEADS, ids="-".join)
@pytest.mark.parametrize("hidden", HIDDEN)
def test_gradients_agree_with_finite_differences(hidden, head):
    model, data, Z = problem((3, 5, 7, 3), hidden, head)

    def loss(layers):
        return reference.mean_loss(layers, model.architecture, Z, data.y, data.weight)

    found = backpropagate(model, data)
    assert found.loss == pytest.approx(loss(layers_of(model)), rel=1e-12)
    for number, expected in enumerate(reference.differences(loss, layers_of(model))):
        np.testing.assert_allclose(found.weight_gradients[number], expected[:-1], atol=1e-12)
        np.testing.assert_allclose(found.bias_gradients[number], expected[-1], atol=1e-12)
        np.testing.assert_allclose(
            np.average(found.deltas[number], 0, data.weight), expected[-1], atol=1e-12
        )
        np.testing.assert_allclose(
            reference.FUNCTIONS[model.architecture.activations[number]](found.sums[number]),
            found.activations[number],
        )


@given(
    sizes=st.lists(st.integers(2, 140), min_size=2, max_size=4).map(tuple),
    rows=st.sampled_from([1, 2, 15, 17, 64, 65, 200, 513, 1100]),
    dtype=st.sampled_from([np.float32, np.float64]),
    store=st.sampled_from(
        [
            np.asarray,
            np.asfortranarray,
            sparse.csr_array,
            lambda X: np.hstack([X, X])[:, : X.shape[1]],
        ]
    ),
)
def test_any_shape_and_storage(sizes, rows, dtype, store):
    model, data, Z = problem(sizes, "silu", rows=rows, dtype=dtype)
    layers, tolerance = layers_of(model), 300 * float(np.finfo(dtype).eps)
    expected = reference.outputs(layers, model.architecture.activations, Z)
    np.testing.assert_allclose(model.predict(store(data.X)), expected, atol=tolerance)
    _, gradient = FullBatch(
        model, Data(store(data.X), data.y.argmax(axis=1), data.weight)
    ).loss_and_gradient()
    rng = np.random.default_rng(1)
    for number, found in enumerate(model.unpack(gradient)):
        direction = rng.normal(size=found.shape)
        moved = [
            layer + 1e-30j * direction if at == number else layer for at, layer in enumerate(layers)
        ]
        slope = reference.mean_loss(moved, model.architecture, Z, data.y, data.weight).imag / 1e-30
        assert (found * direction).sum() == pytest.approx(slope, abs=10 * tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 2e-5)])
@pytest.mark.parametrize(
    "optimiser", [Momentum(), Momentum(0.8), Momentum(0.8, 1), Adam()], ids=repr
)
def test_steps_match_a_reference(optimiser, dtype, tolerance):
    model, data, Z = problem((3, 5, 3), dtype=dtype)
    layers = layers_of(model)
    settings = Hyperparameters(
        optimiser, Cosine(0.05, 9), 13, False, 0.3, 0.02, 0.01, 0.1, averaging=0.7
    )
    trainer = Trainer(model, 0)
    losses = trainer.run(data, settings, 3).loss
    first, second, average = ([np.zeros_like(layer) for layer in layers] for _ in range(3))
    expected_losses = np.zeros(3)
    for step in range(9):
        rows = slice(step % 3 * 13, step % 3 * 13 + 13)
        weight, rate = data.weight[rows], 0.025 * (1 + np.cos(np.pi * step / 9))

        def objective(trial, rows=rows, weight=weight):
            flat = np.concatenate([layer[:-1].ravel() for layer in trial])
            penalty = (0.02 + 0.3 / weight.sum()) * (flat**2).sum() / 2 + 0.01 * flat @ np.sign(
                flat.real
            )
            return (
                reference.mean_loss(trial, model.architecture, Z[rows], data.y[rows], weight)
                + penalty
            )

        expected_losses[step // 3] += objective(layers) * weight.sum() / data.weight.sum()
        for w, g, m, v, a in zip(
            layers, reference.differences(objective, layers), first, second, average, strict=True
        ):
            w[:-1] *= 1 - rate * 0.1
            if isinstance(optimiser, Adam):
                m[:], v[:] = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
                w -= (
                    rate
                    * np.sqrt(1 - 0.999 ** (step + 1))
                    / (1 - 0.9 ** (step + 1))
                    * m
                    / (np.sqrt(v) + 1e-8)
                )
            else:
                m[:] = optimiser.momentum * m - rate * g
                w += optimiser.momentum * m - rate * g if optimiser.nesterov else m
            a[:] = 0.7 * a + 0.3 * w
    np.testing.assert_allclose(losses, expected_losses, rtol=tolerance)
    averaged = model.unpack(trainer.averaged().parameters)
    for found, expected, found_mean, mean in zip(
        layers_of(model), layers, averaged, average, strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=tolerance)
        np.testing.assert_allclose(found_mean, mean / (1 - 0.7**9), atol=tolerance)


def test_dropout_gradients_belong_to_the_thinned_network():
    model, data, _ = problem((3, 9, 5, 3))
    settings = Hyperparameters(Momentum(), Constant(1.0), 37, dropout=0.4)

    def step(shift):
        trainer = Trainer(copy.deepcopy(model), 5)
        trainer.model.parameters += shift
        return trainer.run(data, settings).loss[0], model.parameters - trainer.model.parameters

    loss, gradient = step(0)
    assert loss != pytest.approx(FullBatch(model, data).loss_and_gradient()[0])
    slope = (step(1e-6 * gradient)[0] - step(-1e-6 * gradient)[0]) / 2e-6
    assert slope == pytest.approx(gradient @ gradient, rel=1e-6)


def test_dropout_keeps_the_mean_and_has_the_binomial_variance():
    model = Model(Architecture((1, 50, 1), ("identity", "identity")), np.float64)
    model.set_weights([np.ones((1, 50)), np.full((50, 1), 0.02)], [np.zeros(50), [0]])
    ones = np.ones((20_000, 1))
    loss = (
        Trainer(model, 1)
        .run(Data(ones, ones), Hyperparameters(schedule=Constant(0.0), dropout=0.2))
        .loss
    )
    assert 2 * loss[0] == pytest.approx(0.2 / 0.8 / 50, rel=0.05)


@pytest.mark.parametrize("batch_size", [48, 700])
def test_threads_calls_and_pickling_change_nothing(batch_size, monkeypatch):
    model, data, _ = problem((40, 150, 90, 4), rows=1500, dtype=np.float32)
    settings = Hyperparameters(batch_size=batch_size, dropout=0.1, alpha=0.1, averaging=0.9)
    whole, stepped = Trainer(copy.deepcopy(model), 3), Trainer(model, 3)
    whole.run(data, settings, 4)
    monkeypatch.setenv("CLEARFIT_NUM_THREADS", "1")
    for _ in range(4):
        stepped.run(data, settings)
        stepped = pickle.loads(pickle.dumps(stepped))
    np.testing.assert_array_equal(stepped.model.parameters, whole.model.parameters)
    np.testing.assert_array_equal(stepped.averaged().parameters, whole.averaged().parameters)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@given(
    st.integers(1, 30),
    st.integers(1, 20),
    st.integers(1, 150),
    st.sampled_from([np.float32, np.float64]),
)
def test_kernels_write_only_their_own_memory(store, inputs, hidden, rows, dtype):
    model, data, _ = problem((inputs, hidden, 3), rows=rows, dtype=dtype)
    batch = FullBatch(model, data._replace(X=store(data.X)))
    expected = batch.loss_and_gradient()[1].copy()
    guarded = np.full(len(batch.engine.work) + 512, 7.0, dtype)
    guarded[256:-256] = 0
    batch.engine.work = guarded[256:-256]
    np.testing.assert_array_equal(batch.loss_and_gradient()[1], expected)
    assert (guarded[:256] == 7).all()
    assert (guarded[-256:] == 7).all()


def test_divergence_names_the_step():
    model, data, _ = problem((3, 5, 3), "relu", HEADS[0])
    with pytest.raises(DivergenceError, match=r"step \d+ .*learning_rate_init"):
        Trainer(model, 0).run(data, Hyperparameters(Momentum(), Constant(1e3), 5), 50)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_standardisation_in_any_units(store):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 4)) * [1e-30, 1, 1e30, 0] + [0, 1e9, 0, 0.1]
    X[::3, 0] = 0
    weight = rng.integers(0, 4, 700)
    centre, scale, _ = standardisation(store(X), weight.astype(float))
    Z = (X.repeat(weight, axis=0) - centre) * scale
    np.testing.assert_allclose(Z.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(Z.std(axis=0), [1, 1, 1, 0], atol=1e-6)
