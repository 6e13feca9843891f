"""A network's trace written out, stage by stage: each formula, its numbers, and its result."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from clearfit.trace.activations import BRACKET_NOTE, formulas_of
from clearfit.trace.blocks import Block, Equation, Equations, Paragraph
from clearfit.trace.diagram import symbol
from clearfit.trace.network_trace import NetworkTrace
from clearfit.trace.notation import DIGITS, MAX_NEURONS, number
from clearfit.trace.terms import (
    DIFFERENCE,
    HALF_SQUARE,
    LOG_LIKELIHOOD,
    NEGATED,
    PRODUCT,
    Formula,
    Quantity,
    Term,
    output_digits,
    total,
)

_EXP = Formula("exp(<0>)", np.exp)
_SHARE = Formula("<0>/(<1>)", np.divide)
_CLASS_LIKELIHOOD = Formula("<0>·log(<1>)", lambda y, p: y * np.log(p))
_THROUGH_SOFTMAX = Formula("<0>·(<1> − <2>)", lambda a, own, mean: a * (own - mean))


class Stage(NamedTuple):
    """One part of the working. `layer` counts from 1, and is 0 for the loss and the update."""

    kind: Literal["forward", "loss", "backward", "update"]
    layer: int
    blocks: Sequence[Block]

    @property
    def title(self) -> str:
        return self.kind.capitalize() + (f", layer {self.layer}" if self.layer else "")


class Working:
    """Writes the stages of one trace. Layers count from 1, with the inputs as layer 0.

    Neuron j takes input i from the layer before, and feeds neuron k of the layer after.
    """

    def __init__(self, trace: NetworkTrace, digits: int = DIGITS) -> None:
        self.trace = trace
        self.layers = trace.layers
        self.digits = digits
        self.depth = len(trace.activations)
        self.values = [trace.x, *trace.activations]

    def stages(self) -> list[Stage]:
        layers = range(1, self.depth + 1)
        return [
            *(Stage("forward", layer, self._forward(layer)) for layer in layers),
            Stage("loss", 0, [Equations([self._loss()])]),
            *(Stage("backward", layer, self._backward(layer)) for layer in reversed(layers)),
            Stage("update", 0, self._update()),
        ]

    def _forward(self, layer: int) -> list[Block]:
        name = self.layers.activations[layer - 1]
        prose = f"Each neuron adds up its weighted inputs and its bias, then applies {name}."
        if (size := self.layers.sizes[layer]) > MAX_NEURONS:
            prose += f" The first {MAX_NEURONS} of {size:,} neurons are written out."
        lines = [line for j in self._shown(layer) for line in self._neuron(layer, j)]
        return [Paragraph(prose), Equations(lines)]

    def _neuron(self, layer: int, j: int) -> Iterator[Equation]:
        name, z = self.layers.activations[layer - 1], self._z(layer, j)
        weighted = self._sum(
            layer - 1, lambda i: PRODUCT(self._w(layer, j, i), self._a(layer - 1, i))
        )
        yield total([weighted, self._b(layer, j)]).equation(z, self.digits)
        if name == "softmax":
            output = _SHARE(_EXP(z), self._sum(layer, lambda k: _EXP(self._z(layer, k))))
        else:
            output = formulas_of(name).call(z)
        a = self._a(layer, j)
        yield output.equation(a, output_digits(z.value, a.value, self.digits))

    def _loss(self) -> Equation:
        def summed(formula: Formula) -> Term:
            return self._sum(self.depth, lambda j: formula(self._y(j), self._a(self.depth, j)))

        if self.trace.loss_name == "squared_error":
            loss = summed(HALF_SQUARE)
        elif self.layers.activations[-1] == "softmax":
            loss = NEGATED(summed(_CLASS_LIKELIHOOD))
        else:
            loss = NEGATED(summed(LOG_LIKELIHOOD))
        return loss.equation(Quantity("L", self.trace.loss), self.digits)

    def _backward(self, layer: int) -> list[Block]:
        name, neurons = self.layers.activations[layer - 1], self._shown(layer)
        prose = "A neuron's error $δ$ is $∂L/∂z$. "
        if layer == self.depth and self.trace.loss_name == "log_loss":
            prose += f"The slopes of log loss and {name} cancel, leaving output minus target."
            errors = [self._miss(j).equation(self._delta(layer, j), self.digits) for j in neurons]
        else:
            prose += f"It is the gradient that reaches the neuron, passed back through {name}."
            errors = [line(layer, j) for line in (self._arrival, self._error) for j in neurons]
        if any("[" in form for line in errors for form in line):
            prose += f" {BRACKET_NOTE}"
        if name == "step":
            prose += " Its slope is 0, so no gradient passes."
        return [
            Paragraph(prose),
            Equations(errors),
            Paragraph("A weight's gradient is its neuron's error times the input that it weighs."),
            Equations([line for j in neurons for line in self._gradients(layer, j)]),
        ]

    def _miss(self, j: int) -> Term:
        return DIFFERENCE(self._a(self.depth, j), self._y(j))

    def _arrival(self, layer: int, j: int) -> Equation:
        def sent_back(k: int) -> Term:
            return PRODUCT(self._w(layer + 1, k, j), self._delta(layer + 1, k))

        term = self._miss(j) if layer == self.depth else self._sum(layer + 1, sent_back)
        return term.equation(self._arriving(layer, j), self.digits)

    def _error(self, layer: int, j: int) -> Equation:
        name, a = self.layers.activations[layer - 1], self._a(layer, j)
        arriving = self._arriving(layer, j)
        if name == "softmax":
            each = f"a_{{k}}^{{({layer})}}"
            mean = self.values[layer] @ self.trace.arriving(layer)
            term = _THROUGH_SOFTMAX(a, arriving, Quantity(f"∑_{{k}} {each}·∂L/∂{each}", mean))
        else:
            derivative = formulas_of(name).derivative(self._z(layer, j), a)
            term = PRODUCT(arriving._replace(symbol=f"({arriving.symbol})"), derivative)
        return term.equation(self._delta(layer, j), self.digits)

    def _gradients(self, layer: int, j: int) -> Iterator[Equation]:
        delta = self._delta(layer, j)
        *of_weights, (_, of_bias, _) = self._parameters(layer, j)
        for i, (_, gradient, _) in enumerate(of_weights):
            yield PRODUCT(delta, self._a(layer - 1, i)).equation(gradient, self.digits)
        yield of_bias.symbol, delta.symbol, number(of_bias.value, self.digits)

    def _update(self) -> list[Block]:
        trace = self.trace
        rate, before, after = (
            number(value, self.digits)
            for value in (trace.learning_rate, trace.loss, trace.updated_loss)
        )
        return [
            Paragraph(
                f"Each parameter steps against its gradient, at the learning rate $η = {rate}$."
            ),
            *(Equations(list(self._steps(layer))) for layer in range(1, self.depth + 1)),
            Paragraph(f"The step takes the loss on this example from ${before}$ to ${after}$."),
        ]

    def _steps(self, layer: int) -> Iterator[Equation]:
        rate = Quantity("η", self.trace.learning_rate)
        for j in self._shown(layer):
            for old, gradient, new in self._parameters(layer, j):
                yield DIFFERENCE(old, PRODUCT(rate, gradient)).equation(new, self.digits)

    def _parameters(self, layer: int, j: int) -> Iterator[tuple[Quantity, Quantity, Quantity]]:
        """A neuron's weights and then its bias, each with its gradient and its new value."""
        trace, at = self.trace, layer - 1
        sources = self._shown(layer - 1)
        for old, gradient, new in zip(
            [*(self._w(layer, j, i) for i in sources), self._b(layer, j)],
            [*trace.weight_gradients[at][j, sources], trace.bias_gradients[at][j]],
            [*trace.updated_layers.weights[at][sources, j], trace.updated_layers.biases[at][j]],
            strict=True,
        ):
            yield old, Quantity(f"∂L/∂{old.symbol}", gradient), Quantity(f"new {old.symbol}", new)

    def _shown(self, layer: int) -> range:
        return range(min(self.layers.sizes[layer], MAX_NEURONS))

    def _sum(self, layer: int, term: Callable[[int], Term]) -> Term:
        return total([term(neuron) for neuron in self._shown(layer)], self.layers.sizes[layer])

    def _w(self, layer: int, j: int, i: int) -> Quantity:
        return Quantity(symbol("w", layer, j, i), self.layers.weights[layer - 1][i, j])

    def _b(self, layer: int, j: int) -> Quantity:
        return Quantity(symbol("b", layer, j), self.layers.biases[layer - 1][j])

    def _z(self, layer: int, j: int) -> Quantity:
        return Quantity(symbol("z", layer, j), self.trace.pre_activations[layer - 1][j])

    def _a(self, layer: int, j: int) -> Quantity:
        return Quantity(symbol("a", layer, j), self.values[layer][j])

    def _y(self, j: int) -> Quantity:
        return Quantity(f"y_{{{j + 1}}}", self.trace.y[j])

    def _delta(self, layer: int, j: int) -> Quantity:
        return Quantity(symbol("δ", layer, j), self.trace.deltas[layer - 1][j])

    def _arriving(self, layer: int, j: int) -> Quantity:
        return Quantity(f"∂L/∂{symbol('a', layer, j)}", self.trace.arriving(layer)[j])
