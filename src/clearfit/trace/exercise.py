"""A seeded backpropagation worksheet, and its answer key."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.maths.activations import canonical_name
from clearfit.trace.activations import BRACKET_NOTE, FORMULAS
from clearfit.trace.blocks import Block, Equations, Heading, Paragraph, Table
from clearfit.trace.diagram import MAX_NEURONS, description, symbol
from clearfit.trace.network import Network
from clearfit.trace.network_trace import NetworkTrace
from clearfit.trace.shown import Page

MAX_LAYERS = 6
LEARNING_RATE = 0.5
DRAWS = 200


class Exercise(NamedTuple):
    worksheet: Page
    answer_key: Page
    trace: NetworkTrace


def make_exercise(
    layers: Sequence[int] = (2, 2, 1),
    seed: int = 0,
    activation: str = "sigmoid",
    loss: str = "squared_error",
) -> Exercise:
    """One step of backpropagation to do by hand. `layers` are the sizes, inputs first."""
    if not 2 <= len(layers) <= MAX_LAYERS or not all(1 <= size <= MAX_NEURONS for size in layers):
        raise InputError(
            f"An exercise takes 2 to {MAX_LAYERS} layer sizes, inputs first, each from 1 to "
            f"{MAX_NEURONS}."
        )
    trainable = [name for name in FORMULAS if name != "step"]
    if (activation := canonical_name(activation.lower())) not in trainable:
        raise InputError(f"An exercise's activation is one of {', '.join(trainable)}.")
    if seed < 0:
        raise InputError("The seed must not be negative.")
    random = np.random.default_rng(seed)
    for _ in range(DRAWS):
        trace = _draw(random, layers, activation, loss)
        if _instructive(trace):
            break
    name = f"{'-'.join(map(str, layers))}, number {seed}"
    worksheet = [Heading(f"Backpropagation by hand: {name}", 1), *_worksheet(trace)]
    return Exercise(
        Page(worksheet), Page([Heading(f"Answer key: {name}", 1), *trace.blocks()[1:]]), trace
    )


def _draw(
    random: np.random.Generator, layers: Sequence[int], activation: str, loss: str
) -> NetworkTrace:
    def tenths(*shape: int) -> np.ndarray:
        return random.integers(1, 10, shape) * random.choice([-1, 1], shape) / 10

    outputs = layers[-1]
    if loss == "log_loss" and outputs > 1:
        last, target = "softmax", np.eye(outputs)[random.integers(outputs)]
    else:
        last = "sigmoid" if loss == "log_loss" or activation == "sigmoid" else "identity"
        target = random.integers(0, 2, outputs)
    network = Network(
        [tenths(size, inputs) for inputs, size in pairwise(layers)],
        [tenths(size) for size in layers[1:]],
        [*[activation] * (len(layers) - 2), last],
    )
    return network.trace(tenths(layers[0]), target, loss, LEARNING_RATE)


def _instructive(trace: NetworkTrace) -> bool:
    """Some error reaches the first layer, and no sum is so near a kink that rounding decides."""
    clear_of_kinks = all(np.abs(totals).min() > 1e-3 for totals in trace.pre_activations)
    return clear_of_kinks and np.abs(trace.deltas[0]).max() > 1e-4


def _worksheet(trace: NetworkTrace) -> list[Block]:
    network = trace.network
    depth = len(network.weights)
    formulas = [FORMULAS[name] for name in dict.fromkeys(network.activations) if name in FORMULAS]
    reminders = [
        line
        for each in formulas
        for line in [(f"{each.name}(z)", each.value), (f"{each.name}′(z)", each.slope_at("z"))]
    ]
    if network.activations[-1] == "softmax":
        reminders.append(("softmax(z)_{j}", "exp(z_{j})/∑_{k} exp(z_{k})"))
    neurons = [(layer, j) for layer in range(1, depth + 1) for j in range(network.sizes[layer])]
    parameters = [
        name
        for layer, j in neurons
        for name in [
            *(symbol("w", layer, j, i) for i in range(network.sizes[layer - 1])),
            symbol("b", layer, j),
        ]
    ]
    return [
        Paragraph(f"{trace.setting()} Work to four significant digits."),
        *description(network),
        Equations(reminders),
        *[Paragraph(BRACKET_NOTE)] * any("[" in each.slope for each in formulas),
        Heading("1. Forward"),
        Paragraph(
            "Find each neuron's weighted sum $z$ and its output $a$. Then find the loss $L$."
        ),
        _blanks(["neuron", "$z$", "$a$"], [symbol("a", *neuron) for neuron in neurons]),
        Heading("2. Backward"),
        Paragraph("Find each neuron's error $δ = ∂L/∂z$, starting from the output."),
        _blanks(["error", "value"], [symbol("δ", *neuron) for neuron in reversed(neurons)]),
        Heading("3. Update"),
        Paragraph(
            "Find each parameter's gradient, and its value after one step of gradient descent."
        ),
        _blanks(["parameter", "gradient", "new value"], parameters),
    ]


def _blanks(header: Sequence[str], names: Sequence[str]) -> Table:
    return Table(header, [[f"${name}$", *["." * 24] * (len(header) - 1)] for name in names])
