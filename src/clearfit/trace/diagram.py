"""A network's picture, and its equations in matrix form."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clearfit.network.layers import Layers
from clearfit.trace.blocks import (
    BEND_LENGTH,
    Block,
    Edge,
    Equation,
    Equations,
    Graph,
    Paragraph,
    Table,
    Vertex,
    text_width,
)
from clearfit.trace.inputs import counted
from clearfit.trace.notation import MAX_NEURONS, number

# With more links than this between two layers, a box has no room for their labels at either end.
MAX_LABELLED_LINKS = 9
DIGITS = 4
BOX_HEIGHT = 58
ROW_HEIGHT = 76
# Links without labels still need this much more room than a bend, to be told apart.
LEAST_LABEL_WIDTH = 34
INDEX_NOTE = (
    "The weight $w_{j,i}^{(l)}$ leads to neuron $j$ of layer $l$ from its input $i$. That neuron "
    "has the bias $b_{j}^{(l)}$, the weighted sum $z_{j}^{(l)}$ and the output $a_{j}^{(l)}$."
)


class Counts(NamedTuple):
    """Inputs are not counted as neurons."""

    neurons: int
    weights: int
    biases: int
    parameters: int

    @classmethod
    def of(cls, layers: Layers) -> "Counts":
        neurons, parameters = sum(layers.sizes[1:]), layers.parameter_count
        return cls(neurons, parameters - neurons, neurons, parameters)


def symbol(letter: str, layer: int, *neurons: int) -> str:
    """Layers are counted from 1, and `neurons` from 0. The outputs of layer 0 are the inputs."""
    index = f"_{{{','.join(str(neuron + 1) for neuron in neurons)}}}" if neurons else ""
    return f"x{index}" if layer == 0 else f"{letter}{index}^{{({layer})}}"


def diagram(
    layers: Layers, values: Sequence[np.ndarray] = (), deltas: Sequence[np.ndarray] = ()
) -> Graph:
    """The network with its biases or, if given, with each neuron's value and error."""
    vertices: list[Vertex] = []
    edges: list[Edge] = []
    previous: range = range(0)
    for layer, size in enumerate(layers.sizes):
        shown = min(size, MAX_NEURONS)
        middle = (min(size, MAX_NEURONS + 1) - 1) / 2
        current = range(len(vertices), len(vertices) + shown)
        for neuron in range(shown):
            forward = backward = ""
            if values:
                forward = number(values[layer][neuron], DIGITS)
                backward = f"δ = {number(deltas[layer - 1][neuron], DIGITS)}" if layer else ""
            elif layer:
                forward = f"b = {number(layers.biases[layer - 1][neuron], DIGITS)}"
            centre = (layer, (neuron - middle) * ROW_HEIGHT)
            vertices.append(
                Vertex(centre, symbol("a", layer, neuron), forward, backward, not layer)
            )
        if size > shown:
            centre = (layer, middle * ROW_HEIGHT)
            vertices.append(Vertex(centre, f"… {size - shown} more", is_input=not layer))
        if layer:
            edges += _links(layers.weights[layer - 1].T, previous, current)
        previous = current
    width = 6 + text_width(line for v in vertices for line in (v.name, v.forward, v.backward))
    gap = BEND_LENGTH + max(text_width(edge.label for edge in edges), LEAST_LABEL_WIDTH)
    placed = [v._replace(centre=(v.centre[0] * (width + gap), v.centre[1])) for v in vertices]
    return Graph(placed, edges, (width, BOX_HEIGHT), _outline(layers))


def _links(weights: np.ndarray, sources: range, targets: range) -> list[Edge]:
    labelled = weights.size <= MAX_LABELLED_LINKS
    largest = np.abs(weights).max() or 1.0
    return [
        Edge(
            source,
            target,
            number(weight, DIGITS) if labelled else "",
            "negative" if weight < 0 else "positive",
            0.5 + 2 * abs(weight) / largest,
            label_at="target" if len(sources) <= len(targets) else "source",
        )
        for target, row in zip(targets, weights, strict=False)
        for source, weight in zip(sources, row, strict=False)
    ]


def _outline(layers: Layers) -> list[str]:
    """Each layer as a row of dots, joined by the number of weights between them."""

    def dots(size: int, dot: str) -> str:
        row = " ".join(dot * min(size, MAX_NEURONS) + "…" * (size > MAX_NEURONS))
        return row.center(2 * min(max(layers.sizes), MAX_NEURONS + 1) - 1)

    lines = [f"{dots(layers.sizes[0], '○')}   {counted(layers.sizes[0], 'input')}"]
    for layer, name in enumerate(layers.activations, 1):
        inputs, size = layers.sizes[layer - 1 : layer + 1]
        lines.append(f"{dots(1, '↓')}     {counted(inputs * size, 'weight')}")
        lines.append(f"{dots(size, '●')}   layer {layer}: {counted(size, name + ' neuron')}")
    return lines


def description(layers: Layers) -> list[Block]:
    """The counts, the diagram, the equations, and the weights of each small layer."""
    counts = Counts.of(layers)
    equations: list[Equation] = []
    tables: list[Block] = []
    for layer, name in enumerate(layers.activations, 1):
        total = f"{symbol('W', layer)}·{symbol('a', layer - 1)} + {symbol('b', layer)}"
        equations.append((symbol("a", layer), f"{name}({total})"))
        if max(layers.weights[layer - 1].shape) <= MAX_NEURONS:
            tables.append(_weight_table(layers, layer))
    return [
        Paragraph(
            f"{counted(counts.neurons, 'neuron')}, {counted(counts.weights, 'weight')} and "
            f"{counted(counts.biases, 'bias', 'biases')}: {counts.parameters:,} parameters."
        ),
        diagram(layers),
        Equations([*equations, ("ŷ", symbol("a", len(layers.weights)))]),
        *tables,
    ]


def _weight_table(layers: Layers, layer: int) -> Table:
    weights, biases = layers.weights[layer - 1].T, layers.biases[layer - 1]
    sources = [f"from ${symbol('a', layer - 1, source)}$" for source in range(weights.shape[1])]
    rows = [
        [f"to ${symbol('a', layer, neuron)}$", *(f"${number(value)}$" for value in [*row, bias])]
        for neuron, (row, bias) in enumerate(zip(weights, biases, strict=True))
    ]
    return Table([f"${symbol('W', layer)}$", *sources, "bias"], rows)
