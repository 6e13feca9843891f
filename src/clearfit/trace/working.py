"""A network's trace written out, stage by stage: each formula, its numbers, and its result."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from clearfit.trace.activations import BRACKET_NOTE, EXPONENTIAL, FORMULAS
from clearfit.trace.blocks import Block, Equation, Equations, Paragraph
from clearfit.trace.diagram import MAX_NEURONS, symbol
from clearfit.trace.notation import DIGITS, factor, number, shortened

if TYPE_CHECKING:
    from clearfit.trace.network_trace import NetworkTrace


class Stage(NamedTuple):
    """One part of the working. `layer` counts from 1, and is 0 for the loss and the update."""

    kind: Literal["forward", "loss", "backward", "update"]
    layer: int
    blocks: Sequence[Block]

    @property
    def title(self) -> str:
        return self.kind.capitalize() + (f", layer {self.layer}" if self.layer else "")


class Working:
    """Writes the stages of one trace. Layers count from 1, with the inputs as layer 0."""

    def __init__(self, trace: "NetworkTrace", digits: int = DIGITS) -> None:
        self.trace = trace
        self.network = trace.network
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
        name = self.network.activations[layer - 1]
        prose = f"Each neuron adds up its weighted inputs and its bias, then applies {name}."
        if (size := self.network.sizes[layer]) > MAX_NEURONS:
            prose += f" The first {MAX_NEURONS} of {size:,} neurons are written out."
        lines = [
            line
            for j in self._shown(layer)
            for line in (self._total(layer, j), self._output(layer, j))
        ]
        return [Paragraph(prose), Equations(lines)]

    def _total(self, layer: int, j: int) -> Equation:
        weights, inputs = self.network.weights[layer - 1][j], self.values[layer - 1]
        sources = self._shown(layer - 1)
        formula = self._sum(
            layer - 1, [f"{symbol('w', layer, j, i)}·{symbol('a', layer - 1, i)}" for i in sources]
        )
        numbers = self._sum(layer - 1, [self._product(weights[i], inputs[i]) for i in sources])
        return (
            symbol("z", layer, j),
            f"{formula} + {symbol('b', layer, j)}",
            f"{numbers} + {self._factor(self.network.biases[layer - 1][j])}",
            self._number(self.trace.pre_activations[layer - 1][j]),
        )

    def _output(self, layer: int, j: int) -> Equation:
        name, totals = self.network.activations[layer - 1], self.trace.pre_activations[layer - 1]
        names = [symbol("z", layer, k) for k in self._shown(layer)]
        numbers = [self._number(totals[k]) for k in self._shown(layer)]
        if name == "softmax":
            forms = [
                f"exp({z[j]})/({self._sum(layer, [f'exp({each})' for each in z])})"
                for z in (names, numbers)
            ]
        else:
            forms = [f"{name}({z[j]})" for z in (names, numbers)]
        return symbol("a", layer, j), *forms, self._number(self.values[layer][j])

    def _loss(self) -> Equation:
        if self.trace.loss_name == "squared_error":
            whole, term = "{}", "½·({y} − {a})^{{2}}"
        elif self.network.activations[-1] == "softmax":
            whole, term = "−({})", "{y}·log({a})"
        else:
            whole, term = "−({})", "{y}·log({a}) + (1 − {y})·log(1 − {a})"
        outputs = self._shown(self.depth)
        names = [term.format(y=_target(j), a=symbol("a", self.depth, j)) for j in outputs]
        numbers = [
            term.format(y=self._factor(self.trace.y[j]), a=self._factor(self.values[-1][j]))
            for j in outputs
        ]
        forms = [whole.format(self._sum(self.depth, terms)) for terms in (names, numbers)]
        return "L", *forms, self._number(self.trace.loss)

    def _backward(self, layer: int) -> list[Block]:
        name = self.network.activations[layer - 1]
        prose = "A neuron's error $δ$ is $∂L/∂z$. "
        if layer == self.depth and self.trace.loss_name == "log_loss":
            prose += f"The slopes of log loss and {name} cancel, leaving output minus target."
            errors = [
                self._miss(symbol("δ", layer, j), j, self.trace.deltas[-1][j])
                for j in self._shown(layer)
            ]
        else:
            prose += f"It is the gradient that reaches the neuron, passed back through {name}."
            errors = [self._arriving(layer, j) for j in self._shown(layer)]
            errors += [self._error(layer, j) for j in self._shown(layer)]
        if name in FORMULAS and "[" in FORMULAS[name].slope:
            prose += f" {BRACKET_NOTE}"
        if name == "step":
            prose += " Its slope is 0, so no gradient passes."
        return [
            Paragraph(prose),
            Equations(errors),
            Paragraph("A weight's gradient is its neuron's error times the input that it weighs."),
            Equations([line for j in self._shown(layer) for line in self._gradients(layer, j)]),
        ]

    def _miss(self, name: str, j: int, result: float) -> Equation:
        formula = f"{symbol('a', self.depth, j)} − {_target(j)}"
        numbers = f"{self._number(self.values[-1][j])} − {self._factor(self.trace.y[j])}"
        return name, formula, numbers, self._number(result)

    def _arriving(self, layer: int, j: int) -> Equation:
        name, result = f"∂L/∂{symbol('a', layer, j)}", self.trace.arriving(layer)[j]
        if layer == self.depth:
            return self._miss(name, j, result)
        above, weights, deltas = layer + 1, self.network.weights[layer], self.trace.deltas[layer]
        return (
            name,
            self._sum(
                above,
                [f"{symbol('w', above, k, j)}·{symbol('δ', above, k)}" for k in self._shown(above)],
            ),
            self._sum(above, [self._product(weights[k, j], deltas[k]) for k in self._shown(above)]),
            self._number(result),
        )

    def _error(self, layer: int, j: int) -> Equation:
        name, arriving = self.network.activations[layer - 1], self.trace.arriving(layer)
        a, value = symbol("a", layer, j), self._factor(self.values[layer][j])
        if name == "softmax":
            each = f"a_{{k}}^{{({layer})}}"
            formula = f"{a}·(∂L/∂{a} − ∑_{{k}} {each}·∂L/∂{each})"
            mean = self._factor(self.values[layer] @ arriving)
            numbers = f"{value}·({self._number(arriving[j])} − {mean})"
        else:
            total = self._factor(self.trace.pre_activations[layer - 1][j])
            written = EXPONENTIAL if name == "exp" else FORMULAS[name]
            # A symbol that has a superscript already cannot take an exponent bare.
            slope = written.slope_at(symbol("z", layer, j), f"({a})" if name == "tanh" else a)
            formula = f"(∂L/∂{a})·{slope}"
            numbers = f"{self._factor(arriving[j])}·{written.slope_at(total, value)}"
        return (
            symbol("δ", layer, j),
            formula,
            numbers,
            self._number(self.trace.deltas[layer - 1][j]),
        )

    def _gradients(self, layer: int, j: int) -> Iterator[Equation]:
        error, delta = symbol("δ", layer, j), self.trace.deltas[layer - 1][j]
        for i in self._shown(layer - 1):
            yield (
                f"∂L/∂{symbol('w', layer, j, i)}",
                f"{error}·{symbol('a', layer - 1, i)}",
                self._product(delta, self.values[layer - 1][i]),
                self._number(self.trace.weight_gradients[layer - 1][j, i]),
            )
        yield (
            f"∂L/∂{symbol('b', layer, j)}",
            error,
            self._number(self.trace.bias_gradients[layer - 1][j]),
        )

    def _update(self) -> list[Block]:
        trace = self.trace
        rate, before, after = map(
            self._number, (trace.learning_rate, trace.loss, trace.updated_loss)
        )
        return [
            Paragraph(
                f"Each parameter steps against its gradient, at the learning rate $η = {rate}$."
            ),
            *(Equations(list(self._steps(layer))) for layer in range(1, self.depth + 1)),
            Paragraph(f"The step takes the loss on this example from ${before}$ to ${after}$."),
        ]

    def _steps(self, layer: int) -> Iterator[Equation]:
        trace, index = self.trace, layer - 1
        weights = (
            self.network.weights[index],
            trace.weight_gradients[index],
            trace.updated.weights[index],
        )
        biases = (
            self.network.biases[index],
            trace.bias_gradients[index],
            trace.updated.biases[index],
        )
        for j in self._shown(layer):
            for i in self._shown(layer - 1):
                yield self._step(symbol("w", layer, j, i), *(matrix[j, i] for matrix in weights))
            yield self._step(symbol("b", layer, j), *(vector[j] for vector in biases))

    def _step(self, name: str, old: float, gradient: float, new: float) -> Equation:
        numbers = f"{self._number(old)} − {self._product(self.trace.learning_rate, gradient)}"
        return f"new {name}", f"{name} − η·∂L/∂{name}", numbers, self._number(new)

    def _shown(self, layer: int) -> range:
        return range(min(self.network.sizes[layer], MAX_NEURONS))

    def _sum(self, layer: int, terms: Sequence[str]) -> str:
        return shortened(terms, self.network.sizes[layer])

    def _product(self, left: float, right: float) -> str:
        return f"{self._factor(left)}·{self._factor(right)}"

    def _number(self, value: float) -> str:
        return number(value, self.digits)

    def _factor(self, value: float) -> str:
        return factor(value, self.digits)


def _target(output: int) -> str:
    return f"y_{{{output + 1}}}"
