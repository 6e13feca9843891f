"""A network's picture, and its equations in matrix form."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clearfit.trace.blocks import Block, Edge, Equation, Equations, Graph, Paragraph, Table, Vertex
from clearfit.trace.inputs import counted
from clearfit.trace.notation import number

if TYPE_CHECKING:
    from clearfit.trace.network import Network

# A wider layer is drawn and written out only this far.
MAX_NEURONS = 8
# With more links than this between two layers, their labels would cover each other.
MAX_LABELLED_LINKS = 9
DIGITS = 4
COLUMN_WIDTH = 230
ROW_HEIGHT = 88


def symbol(letter: str, layer: int, *neurons: int) -> str:
    """Layers are counted from 1, and `neurons` from 0. The outputs of layer 0 are the inputs."""
    index = f"_{{{','.join(str(neuron + 1) for neuron in neurons)}}}" if neurons else ""
    return f"x{index}" if layer == 0 else f"{letter}{index}^{{({layer})}}"


def diagram(
    network: "Network", values: Sequence[np.ndarray] = (), deltas: Sequence[np.ndarray] = ()
) -> Graph:
    """The network with its biases or, if given, with each neuron's value and error."""
    vertices: list[Vertex] = []
    edges: list[Edge] = []
    previous: range = range(0)
    for layer, size in enumerate(network.sizes):
        shown = min(size, MAX_NEURONS)
        middle = (min(size, MAX_NEURONS + 1) - 1) / 2
        current = range(len(vertices), len(vertices) + shown)
        for neuron in range(shown):
            forward = backward = ""
            if values:
                forward = number(values[layer][neuron], DIGITS)
                backward = f"δ = {number(deltas[layer - 1][neuron], DIGITS)}" if layer else ""
            elif layer:
                forward = f"b = {number(network.biases[layer - 1][neuron], DIGITS)}"
            centre = (layer * COLUMN_WIDTH, (neuron - middle) * ROW_HEIGHT)
            vertices.append(
                Vertex(centre, symbol("a", layer, neuron), forward, backward, not layer)
            )
        if size > shown:
            centre = (layer * COLUMN_WIDTH, middle * ROW_HEIGHT)
            vertices.append(Vertex(centre, f"… {size - shown} more", is_input=not layer))
        if layer:
            edges += _links(network.weights[layer - 1], previous, current)
        previous = current
    return Graph(vertices, edges, (104, 58) if values else (96, 44), _outline(network))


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
        )
        for target, row in zip(targets, weights, strict=False)
        for source, weight in zip(sources, row, strict=False)
    ]


def _outline(network: "Network") -> list[str]:
    """Each layer as a row of dots, joined by the number of weights between them."""

    def dots(size: int, dot: str) -> str:
        row = " ".join(dot * min(size, MAX_NEURONS) + "…" * (size > MAX_NEURONS))
        return row.center(2 * min(max(network.sizes), MAX_NEURONS + 1) - 1)

    lines = [f"{dots(network.sizes[0], '○')}   {counted(network.sizes[0], 'input')}"]
    for layer, (weights, name) in enumerate(
        zip(network.weights, network.activations, strict=True), 1
    ):
        lines.append(f"{dots(1, '↓')}     {counted(weights.size, 'weight')}")
        lines.append(
            f"{dots(len(weights), '●')}   layer {layer}: {counted(len(weights), name + ' neuron')}"
        )
    return lines


def description(network: "Network") -> list[Block]:
    """The counts, the diagram, the equations, and the weights of each small layer."""
    counts = network.counts
    equations: list[Equation] = []
    tables: list[Block] = []
    for layer, name in enumerate(network.activations, 1):
        total = f"{symbol('W', layer)}·{symbol('a', layer - 1)} + {symbol('b', layer)}"
        equations.append((symbol("a", layer), f"{name}({total})"))
        if max(network.weights[layer - 1].shape) <= MAX_NEURONS:
            tables.append(_weight_table(network, layer))
    return [
        Paragraph(
            f"{counted(counts.neurons, 'neuron')}, {counted(counts.weights, 'weight')} and "
            f"{counted(counts.biases, 'bias', 'biases')}: {counts.parameters:,} parameters."
        ),
        diagram(network),
        Equations([*equations, ("ŷ", symbol("a", len(network.weights)))]),
        *tables,
    ]


def _weight_table(network: "Network", layer: int) -> Table:
    weights, biases = network.weights[layer - 1], network.biases[layer - 1]
    sources = [f"from ${symbol('a', layer - 1, source)}$" for source in range(weights.shape[1])]
    rows = [
        [f"to ${symbol('a', layer, neuron)}$", *(f"${number(value)}$" for value in [*row, bias])]
        for neuron, (row, bias) in enumerate(zip(weights, biases, strict=True))
    ]
    return Table([f"${symbol('W', layer)}$", *sources, "bias"], rows)
