"""Looked-up features, offsets, the losses with a log link, and streams of blocks."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from clearfit.errors import InputError
from clearfit.maths.optimisers import Adam, Momentum
from clearfit.maths.schedules import Constant, Cosine
from clearfit.network import engine, pace
from clearfit.network.data import Data
from clearfit.network.ensemble import Ensemble
from clearfit.network.gradient import FullBatch
from clearfit.network.layout import Architecture
from clearfit.network.model import Model
from clearfit.network.trainer import Hyperparameters, Trainer
from clearfit.tables import Blocks
from tests.network import reference

HEADS = [
    ("identity", "squared_error"),
    ("softmax", "log_loss"),
    ("exp", "poisson"),
    ("exp", "gamma"),
    ("exp", "tweedie"),
]


def problem(sizes=(2, 5, 3), head=HEADS[1], rows=37, levels=(4, 30), words=9, dtype=np.float64):
    rng = np.random.default_rng(0)
    index = rng.integers(-1, levels, (rows, len(levels)), np.int32)
    text = sparse.random_array((rows, words), density=0.2, format="csr", rng=rng) if words else None
    X = Blocks(rng.normal(size=(rows, sizes[0])), index, np.array(levels, np.intp), text)
    activations = (*["silu"] * (len(sizes) - 2), head[0])
    architecture = Architecture(sizes, activations, head[1], sum(levels) + words, 1.3)
    model = Model(architecture, dtype).initialise("glorot", rng)
    model.lookup[:] = rng.normal(size=model.lookup.shape) / 4
    y = rng.dirichlet(np.ones(sizes[-1]), rows)
    return model, Data(X, y, rng.uniform(0.1, 2, rows), rng.normal(size=y.shape) / 2)


def as_dense(model, flat):
    """The layers of the same network on the one-hot matrix."""
    first, *rest = (layer.astype(float) for layer in model.unpack(flat))
    return [np.vstack([first[:-1], model.table(flat), first[-1]]), *rest]


def mean_loss(model, data):
    X = data.X.toarray()
    return lambda layers: reference.mean_loss(
        layers, model.architecture, X, data.y, data.weight, data.offset
    )


@given(
    st.integers(0, 20),
    st.lists(st.integers(1, 70), min_size=1, max_size=3),
    st.sampled_from(HEADS),
    st.sampled_from([1, 9, 64, 65, 600]),
    st.sampled_from([((4, 30), 9), ((7,), 0), ((), 50)]),
    st.sampled_from([np.float32, np.float64]),
)
def test_blocks_act_as_their_one_hot_matrix(dense, units, head, rows, features, dtype):
    model, data = problem((dense, *units), head, rows, *features, dtype)
    layers, tolerance = as_dense(model, model.parameters), 3000 * float(np.finfo(dtype).eps)
    expected = reference.outputs(layers, model.architecture.activations, data.X.toarray())
    restored = Model.from_layers(model.layers().folded())
    np.testing.assert_allclose(restored.predict(data.X), expected, tolerance, tolerance)
    batch, objective = FullBatch(model, data), mean_loss(model, data)
    batch.loss_and_gradient()
    loss, gradient = batch.loss_and_gradient()
    assert loss == pytest.approx(objective(layers), rel=tolerance, abs=tolerance)
    directions = [np.random.default_rng(1).normal(size=layer.shape) for layer in layers]
    moved = [layer + 1e-30j * way for layer, way in zip(layers, directions, strict=True)]
    found = sum(
        (g * way).sum() for g, way in zip(as_dense(model, gradient), directions, strict=True)
    )
    assert found == pytest.approx(objective(moved).imag / 1e-30, abs=10 * tolerance * (1 + loss))


def test_lazy_steps_match_a_reference():
    model, data = problem(rows=36)
    layers, table = as_dense(model, model.parameters), slice(2, -1)
    hyper = Hyperparameters(Adam(), Constant(0.05), 6, False, averaging=0.8, label_smoothing=0.1)
    trainer = Trainer(model, 0)
    trainer.train([data], hyper._replace(lookup_rate=2, lookup_decay=0.3, lookup_l2=0.01), 15)
    first, second, average = ([np.zeros_like(layer) for layer in layers] for _ in range(3))
    latest = np.zeros((len(layers[0][table]), 1))
    for step in range(1, 16):
        rows = data.take(np.arange(6) + (step - 1) % 6 * 6)
        smoothed = rows._replace(y=0.9 * rows.y + 0.1 / 3)
        gradients = reference.differences(mean_loss(model, smoothed), layers)
        held = rows.X.toarray()[:, 2:].any(axis=0)[:, None]
        missed, latest = (step - latest) * held, np.where(held, step, latest)
        gradients[0][table] += 0.01 * missed * layers[0][table]
        layers[0][table] *= np.exp(-0.05 * 2 * 0.3 * missed)
        for w, g, m, v, a in zip(layers, gradients, first, second, average, strict=True):
            factor = np.ones((len(w), 1))
            if w is layers[0]:
                factor[table] = 2 * held
            m += (factor > 0) * 0.1 * (g - m)
            v += (factor > 0) * 0.001 * (g * g - v)
            rate = 0.05 * factor * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            w -= rate * m / (np.sqrt(v) + 1e-8)
            a += 0.2 * (w - a)
    found = as_dense(model, model.parameters) + as_dense(model, trainer.averaged().parameters)
    for ours, theirs in zip(found, layers + [a / (1 - 0.8**15) for a in average], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_the_lazy_penalty_shrinks_levels_as_ridge_does():
    counts = np.array([1, 3, 10, 30, 956])
    slots = np.append(np.arange(4), -1).repeat(counts).astype(np.int32)[:, None]
    X = Blocks(np.empty((1000, 0)), slots, np.array([5]))
    model = Model(Architecture((0, 1), ("identity",), lookups=5), np.float64)
    hyper = Hyperparameters(Momentum(), Cosine(0.2, 20_000), 50, lookup_l2=3 / 1000)
    Trainer(model, 0).train([Data(X, (slots >= 0) * 1.0)], hyper, 20_000)
    expected = [*(counts / (counts + 3))[:4], 0]
    np.testing.assert_allclose(model.lookup[:, 0], expected, atol=0.02)


@pytest.mark.parametrize("edges", [(0, 1500), (0, 700, 700, 710, 1500)])
@pytest.mark.parametrize("batch_size", [100, 600])
def test_threads_calls_and_pickling_change_no_stream(edges, batch_size, monkeypatch):
    model, data = problem((30, 90, 40, 3), rows=1500, words=300, dtype=np.float32)
    blocks = [data.take(slice(*pair)) for pair in itertools.pairwise(edges)]
    hyper = Hyperparameters(Adam(), Cosine(0.01, 63), batch_size, dropout=0.1, averaging=0.9)
    whole, stepped = Trainer(copy.deepcopy(model), 3), Trainer(model, 3)
    monkeypatch.setenv("CLEARFIT_NUM_THREADS", "2")
    whole.train(blocks, hyper, 63)
    monkeypatch.setenv("CLEARFIT_NUM_THREADS", "1")
    for _ in range(7):
        stepped.train(blocks, hyper, 2)
        stepped.train(blocks, hyper, 7)
        stepped = pickle.loads(pickle.dumps(stepped))
    assert whole.epochs == 63 // sum(-(-len(block.y) // batch_size) for block in blocks)
    np.testing.assert_array_equal(stepped.model.parameters, whole.model.parameters)
    np.testing.assert_array_equal(stepped.averaged().parameters, whole.averaged().parameters)


def test_an_epoch_of_a_stream_meets_every_row_once():
    model, data = problem(rows=100)
    data = data._replace(weight=None)
    blocks = [data.take(slice(*pair)) for pair in [(0, 33), (33, 40), (40, 100)]]
    loss = Trainer(model, 0).train(blocks, Hyperparameters(Adam(), Constant(0.0), 16), 3 + 1 + 4)
    assert loss == pytest.approx(FullBatch(model, data).loss(), rel=1e-12)


def test_the_gradient_in_the_first_sums():
    model, data = problem((2, 5, 4, 3), rows=70)
    sums, seeds = model.predict(data.X, 1, "identity"), data.offset
    rest = Model.from_layers(model.layers().from_first_sums())
    np.testing.assert_allclose(rest.scores(sums), model.scores(data.X))
    changes = [rest.scores(sums + step) - rest.scores(sums - step) for step in 1e-6 * np.eye(5)]
    expected = np.einsum("urk,rk->ru", changes, seeds) / 2e-6
    np.testing.assert_allclose(model.first_deltas(data.X, seeds), expected, atol=1e-8)


def test_rows_that_do_not_fit_the_network_are_refused():
    model, data = problem()
    X = data.X
    for wrong in (X.dense, Blocks(X.dense, X.index + 4, X.sizes, X.sparse), X.toarray()):
        with pytest.raises(InputError, match="network"):
            model.predict(wrong)
    with pytest.raises(InputError, match="offsets"):
        FullBatch(model, data._replace(offset=data.offset[:, 0]))
    with pytest.raises(InputError, match="no rows"):
        Trainer(model, 0).train([data.take(slice(0))], Hyperparameters(), 1)


@pytest.mark.parametrize("is_matrix", [False, True])
@pytest.mark.parametrize(
    ("sizes", "batch_size", "threads"),
    [((70, 200, 96, 3), 90, 7), ((300, 130, 20, 17), 5, 6), ((9, 160, 161, 1), 600, 24)],
)
def test_slicing_the_layers_changes_nothing(sizes, batch_size, threads, is_matrix, monkeypatch):
    model, data = problem(sizes, HEADS[0], rows=650, dtype=np.float32)
    if is_matrix:
        architecture = model.architecture._replace(lookups=0)
        model = Model(architecture).initialise("glorot", np.random.default_rng(0))
        data = data._replace(X=sparse.csr_array(data.X.dense))
    hyper = Hyperparameters(batch_size=batch_size, dropout=0.1, l2=0.01)
    alone, sliced = Trainer(copy.deepcopy(model), 3), Trainer(model, 3)
    expected = alone.run(data, hyper, 2).loss
    monkeypatch.setattr(engine, "thread_count", lambda: threads)
    monkeypatch.setattr(pace.Pace, "choose", lambda self: (True, False))
    np.testing.assert_allclose(sliced.run(data, hyper, 2).loss, expected, rtol=1e-6)
    assert sliced._engine._slices > 1
    np.testing.assert_array_equal(sliced.model.parameters, alone.model.parameters)


@given(
    st.lists(st.lists(st.integers(1, 140), max_size=3), min_size=1, max_size=3),
    st.sampled_from([0, 1, 2, 7, 48, 101]),
    st.integers(1, 9),
)
def test_an_ensemble_is_the_sum_of_its_networks(hidden, rows, outputs):
    X = problem((4, outputs), rows=101)[1].X.take(slice(rows))
    networks, expected = [], 0
    for number, units in enumerate(hidden):
        model, _ = problem((4 - 2 * number, *units, outputs), HEADS[0])
        layers = as_dense(model, model.parameters)
        own = np.delete(X.toarray(), range(4 - 2 * number, 4), axis=1)
        networks.append(model.layers())
        if number == 1:
            networks[1].lookup, own[:, 2:] = None, 0
        expected += (number + 0.5) * reference.outputs(layers, model.architecture.activations, own)
    ensemble = Ensemble(networks, np.arange(len(hidden)) + 0.5)
    np.testing.assert_allclose(ensemble.scores(X), expected, atol=2e-5)
    np.testing.assert_array_equal(ensemble.scores(X.take(slice(1))), ensemble.scores(X)[:1])
