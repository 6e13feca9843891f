from itertools import pairwise

import numpy as np
import pytest

import clearfit


@pytest.fixture
def textbook():
    weights = [[[0.15, 0.2], [0.25, 0.3]], [[0.4, 0.45]]]
    return clearfit.Network(weights, [[0.35, 0.35], [0.6]], ["sigmoid", "sigmoid"])


@pytest.fixture(scope="session")
def random_network():
    """`random_network(sizes, activations)` gives a network and an input for it."""

    def make(sizes, activations):
        random = np.random.default_rng(sizes)
        weights = [random.normal(0, 0.5, (size, inputs)) for inputs, size in pairwise(sizes)]
        biases = [random.normal(0, 0.5, size) for size in sizes[1:]]
        return clearfit.Network(weights, biases, activations), random.normal(size=sizes[0])

    return make
