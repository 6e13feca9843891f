"""A seeded backpropagation worksheet, and its answer key."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.maths.activations import ACTIVATIONS, canonical_name
from clearfit.trace.activations import BRACKET_NOTE, formulas_of, properties
from clearfit.trace.blocks import Block, Equation, Equations, Heading, Paragraph, Table
from clearfit.trace.diagram import INDEX_NOTE, description, symbol
from clearfit.trace.network import Network, WorkedStep
from clearfit.trace.notation import MAX_NEURONS
from clearfit.trace.shown import Page
from clearfit.trace.terms import filled

MAX_LAYERS = 6
LEARNING_RATE = 0.5
DRAWS = 200
BLANK = "." * 20


class Exercise(NamedTuple):
    worksheet: Page
    answer_key: Page
    trace: WorkedStep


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
    trainable = [name for name in ACTIVATIONS if properties(name).steepest]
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
) -> WorkedStep:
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


def _instructive(trace: WorkedStep) -> bool:
    """Some error reaches the first layer, and no sum is so near a kink that rounding decides."""
    clear_of_kinks = all(np.abs(totals).min() > 1e-3 for totals in trace.pre_activations)
    return clear_of_kinks and np.abs(trace.deltas[0]).max() > 1e-4


def _worksheet(trace: WorkedStep) -> list[Block]:
    """Everything that is needed to solve it: the numbers, the notation and each formula."""
    sizes, names = trace.layers.sizes, trace.layers.activations
    neurons = [(layer, j) for layer in range(1, len(sizes)) for j in range(sizes[layer])]
    parameters = [
        name
        for layer, j in neurons
        for name in [
            *(symbol("w", layer, j, i) for i in range(sizes[layer - 1])),
            symbol("b", layer, j),
        ]
    ]
    formulas = [formulas_of(name) for name in dict.fromkeys(names) if name != "softmax"]
    definitions = [(f"{each.name}(z)", each.definition) for each in formulas]
    if names[-1] == "softmax":
        definitions.append(("softmax(z)_{j}", "exp(z_{j})/∑_{k} exp(z_{k})"))
    derivatives = [
        (f"{each.name}′(z)", filled(each.derivative_in_z.template, ["z"])) for each in formulas
    ]
    w, b, a, delta = "w_{j,i}^{(l)}", "b_{j}^{(l)}", "a_{i}^{(l−1)}", "δ_{j}^{(l)}"
    return [
        Paragraph(f"{trace.setting()} Work to four significant digits."),
        Paragraph(f"{INDEX_NOTE} The inputs are layer 0, so that $a_{{i}}^{{(0)}} = x_{{i}}$."),
        *description(trace.layers),
        Heading("1. Forward"),
        Paragraph(
            "Find each neuron's weighted sum $z$ and its output $a$. Then find the loss $L$."
            + " Logarithms are natural ones." * (trace.loss_name == "log_loss")
        ),
        Equations([("z_{j}^{(l)}", f"∑_{{i}} {w}·{a} + {b}"), *definitions]),
        _blanks(["neuron", "$z$", "$a$"], [symbol("a", *neuron) for neuron in neurons]),
        _blanks(["loss", "value"], ["L"]),
        Heading("2. Backward"),
        Paragraph(
            "Find each neuron's error $δ = ∂L/∂z$, starting from the output."
            + f" {BRACKET_NOTE}" * any("[" in each.template for each in formulas)
        ),
        Equations([*_error_rules(trace), *derivatives]),
        _blanks(["error", "value"], [symbol("δ", *neuron) for neuron in reversed(neurons)]),
        Heading("3. Update"),
        Paragraph(
            "Find each parameter's gradient. Its new value is the old one, minus $η$ times that."
        ),
        Equations([(f"∂L/∂{w}", f"{delta}·{a}"), (f"∂L/∂{b}", delta)]),
        _blanks(["parameter", "gradient", "new value"], parameters),
    ]


def _error_rules(trace: WorkedStep) -> Iterator[Equation]:
    """The formula for each layer's errors, from the output back."""
    for layer, name in reversed(list(enumerate(trace.layers.activations, 1))):
        own, after = f"_{{j}}^{{({layer})}}", f"^{{({layer + 1})}}"
        derivative = f"{name}′(z{own})"
        if layer < len(trace.deltas):
            yield f"δ{own}", f"(∑_{{k}} w_{{k,j}}{after}·δ_{{k}}{after})·{derivative}"
        elif trace.loss_name == "log_loss":
            yield f"δ{own}", f"a{own} − y_{{j}}"
        else:
            yield f"δ{own}", f"(a{own} − y_{{j}})·{derivative}"


def _blanks(header: Sequence[str], names: Sequence[str]) -> Table:
    return Table(header, [[f"${name}$", *[BLANK] * (len(header) - 1)] for name in names])
