"""The same network, batches and epochs in each library: Adam at 0.001, and no penalty.

Each trainer takes a `Problem` and returns a job to time; the job returns a function from rows to
outputs. JAX runs the whole training as one jitted scan, and its compilation is not timed.
"""

import contextlib
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from sklearn import neural_network

import clearfit


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    sizes: tuple[int, ...]
    batch: int
    epochs: int
    activation: str
    bfloat16: bool = False  # products in that format, and weights in float32

    @property
    def is_regression(self):
        return self.sizes[-1] == 1


def _estimator_job(library, problem, **options):
    estimator = library.MLPRegressor if problem.is_regression else library.MLPClassifier

    def job(seed=0):
        model = estimator(
            hidden_layer_sizes=problem.sizes[1:-1],
            activation=problem.activation,
            batch_size=problem.batch,
            max_iter=problem.epochs,
            n_iter_no_change=problem.epochs,
            alpha=0,
            random_state=seed,
            **options,
        ).fit(problem.X, problem.y)
        return model.predict if problem.is_regression else model.predict_proba

    return job


def with_clearfit(problem):
    return _estimator_job(clearfit, problem, dtype="bfloat16" if problem.bfloat16 else "float32")


def with_scikit_learn(problem):
    return None if problem.activation == "silu" else _estimator_job(neural_network, problem)


def with_pytorch(problem):
    X, y = torch.from_numpy(problem.X), torch.from_numpy(problem.y)
    activation = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh, "silu": torch.nn.SiLU}
    functional = torch.nn.functional

    def job():
        torch.manual_seed(0)
        layers = []
        for inputs, outputs in itertools.pairwise(problem.sizes):
            layers += [torch.nn.Linear(inputs, outputs), activation[problem.activation]()]
            torch.nn.init.xavier_uniform_(layers[-2].weight)
        network = torch.nn.Sequential(*layers[:-1])
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        for _ in range(problem.epochs):
            for rows in torch.randperm(len(X)).split(problem.batch):
                with torch.autocast("cpu") if problem.bfloat16 else contextlib.nullcontext():
                    scores = network(X.index_select(0, rows)).float()
                optimiser.zero_grad()
                if problem.is_regression:
                    functional.mse_loss(scores[:, 0], y[rows]).backward()
                else:
                    functional.cross_entropy(scores, y[rows]).backward()
                optimiser.step()
        return lambda rows: network(torch.from_numpy(rows)).detach().numpy()

    return job


def with_jax(problem):
    activation = {"relu": jax.nn.relu, "tanh": jnp.tanh, "silu": jax.nn.silu}[problem.activation]
    optimiser = optax.adam(0.001)

    def product(rows, weights):
        kind = jnp.bfloat16 if problem.bfloat16 else jnp.float32
        return jnp.dot(rows.astype(kind), weights.astype(kind), preferred_element_type=jnp.float32)

    def forward(layers, rows):
        for weights, biases in layers[:-1]:
            rows = activation(product(rows, weights) + biases)
        return product(rows, layers[-1][0]) + layers[-1][1]

    def loss(layers, rows, targets):
        scores = forward(layers, rows)
        if problem.is_regression:
            return optax.l2_loss(scores[:, 0], targets).mean()
        return optax.softmax_cross_entropy_with_integer_labels(scores, targets).mean()

    @jax.jit
    def train(layers, X, y, batches):
        def step(state, rows):
            layers, moments = state
            updates, moments = optimiser.update(jax.grad(loss)(layers, X[rows], y[rows]), moments)
            return (optax.apply_updates(layers, updates), moments), None

        return jax.lax.scan(step, (layers, optimiser.init(layers)), batches)[0][0]

    # Shuffling, initialising and moving the data are all left out of JAX's time.
    rng = np.random.default_rng(0)
    count = len(problem.X) // problem.batch * problem.batch
    orders = [rng.permutation(len(problem.X))[:count] for _ in range(problem.epochs)]
    start = [
        (rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)), np.zeros(shape[1]))
        for shape in itertools.pairwise(problem.sizes)
    ]
    arguments = jax.device_put(
        (start, problem.X, problem.y, np.reshape(orders, (-1, problem.batch)))
    )

    def job():
        layers = jax.block_until_ready(train(*arguments))
        return lambda rows: np.asarray(forward(layers, rows))

    return job


PEERS = {"scikit-learn": with_scikit_learn, "PyTorch": with_pytorch, "JAX": with_jax}
