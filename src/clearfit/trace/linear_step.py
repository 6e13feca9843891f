"""One step of LMS, the perceptron or logistic regression, and what L1 and L2 add to it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from clearfit.errors import InputError
from clearfit.maths.losses import LogLoss, SquaredError
from clearfit.maths.margin_losses import Hinge
from clearfit.maths.penalties import Penalty
from clearfit.trace.activations import formulas_of
from clearfit.trace.blocks import Block, Equation, Equations, Heading, Paragraph, Table
from clearfit.trace.inputs import finite_array, finite_number, finite_vector
from clearfit.trace.notation import DIGITS, MAX_NEURONS, number, vector
from clearfit.trace.shown import Shown
from clearfit.trace.terms import (
    DIFFERENCE,
    HALF_SQUARE,
    LOG_LIKELIHOOD,
    NEGATED,
    PRODUCT,
    Formula,
    Quantity,
    output_digits,
    total,
)

_LOSSES: dict[str, SquaredError | Hinge | LogLoss] = {
    "lms": SquaredError(),
    "perceptron": Hinge(0.0),
    "logistic": LogLoss(),
}
_TITLES = {"lms": "LMS", "perceptron": "the perceptron", "logistic": "logistic regression"}
_HINGE = Formula("max(0, −<0>·<1>)", lambda y, z: max(0, -y * z))
_HINGE_GRADIENT = Formula("−<0>·[<0>·<1> ≤ 0]", lambda y, z: -y * (y * z <= 0))
_SOFT_THRESHOLD = Formula(
    "sign(<0>)·max(0, |<0>| − <1>)", lambda u, distance: np.sign(u) * max(0, abs(u) - distance)
)


@dataclass(frozen=True, repr=False, eq=False)
class StepTrace(Shown):
    """``updated_weights = weights + data_change + l2_change + l1_change``.

    `loss` and the gradients are those of the example alone, without the penalties.
    """

    kind: str
    x: np.ndarray
    y: float
    weights: np.ndarray
    bias: float | None
    learning_rate: float
    penalty: Penalty
    score: float
    loss: float
    bias_gradient: float
    weight_gradients: np.ndarray
    data_change: np.ndarray
    l2_change: np.ndarray
    l1_change: np.ndarray
    updated_weights: np.ndarray
    updated_bias: float | None

    def blocks(self) -> list[Block]:
        bias = "no bias" if self.bias is None else f"$b = {number(self.bias)}$"
        return [
            Heading(f"One step of {_TITLES[self.kind]}", 1),
            Paragraph(
                f"The example is $x = {vector(self.x)}$, $y = {number(self.y)}$. The model has "
                f"$w = {vector(self.weights)}$ and {bias}, and the learning rate is "
                f"$η = {number(self.learning_rate)}$."
            ),
            *self._passes(),
            Heading("Update"),
            *self._update(),
        ]

    def _passes(self) -> Iterator[Block]:
        y, z = Quantity("y", self.y), Quantity("z", self.score)
        inputs, weights = _each("x", self.x), _each("w", self.weights)
        score = total([PRODUCT(w, x) for w, x in zip(weights, inputs, strict=True)], len(self.x))
        if self.bias is not None:
            score = total([score, Quantity("b", self.bias)])
        forward = [score.equation(z)]
        if self.kind == "lms":
            loss, derivative = HALF_SQUARE(y, z), DIFFERENCE(z, y)
        elif self.kind == "perceptron":
            loss, derivative = _HINGE(y, z), _HINGE_GRADIENT(y, z)
        else:
            sigmoid = formulas_of("sigmoid").call
            p = Quantity("p", float(sigmoid.compute(self.score)))
            forward.append(sigmoid(z).equation(p, output_digits(z.value, p.value)))
            loss, derivative = NEGATED(LOG_LIKELIHOOD(y, p)), DIFFERENCE(p, y)
        backward = [
            PRODUCT(Quantity("(∂L/∂z)", self.bias_gradient), x).equation(gradient)
            for x, gradient in zip(inputs, _each("∂L/∂w", self.weight_gradients), strict=True)
        ]
        yield Heading("Forward")
        yield Equations([*forward, loss.equation(Quantity("L", self.loss))])
        yield Heading("Backward")
        yield Equations([derivative.equation(Quantity("∂L/∂z", self.bias_gradient)), *backward])

    def _update(self) -> Iterator[Block]:
        l1, l2 = self.penalty
        prose = "Each weight steps against its gradient."
        if self.kind == "perceptron":
            verdict = "a mistake" if self.bias_gradient else "no mistake, so its gradient is 0"
            prose += f" Here $y·z = {number(self.y * self.score)}$: the example is {verdict}."
        if l2:
            prose += f" L2, with $λ_{{2}} = {number(l2)}$, also takes away a share of each weight."
        moved = _each("u" if l1 else "new w", self.updated_weights - self.l1_change)
        yield from (Paragraph(prose), Equations(list(self._descents(moved))))
        if l1:
            yield Paragraph(
                f"L1, with $λ_{{1}} = {number(l1)}$, then moves each weight the same distance "
                "towards 0, and stops there. That is how it makes weights exactly 0."
            )
            distance = PRODUCT(Quantity("η", self.learning_rate), Quantity("λ_{1}", l1))
            pairs = zip(moved, _each("new w", self.updated_weights), strict=True)
            yield Equations([_SOFT_THRESHOLD(u, distance).equation(new) for u, new in pairs])
        if l1 or l2:
            header = ["weight", "before", "the example adds", "L2 adds", "L1 adds", "after"]
            yield Table(header, [self._changes(i) for i in range(len(moved))])

    def _descents(self, moved: list[Quantity]) -> Iterator[Equation]:
        rate, l2 = Quantity("η", self.learning_rate), Quantity("λ_{2}", self.penalty.l2)
        weights, gradients = _each("w", self.weights), _each("∂L/∂w", self.weight_gradients)
        for w, gradient, result in zip(weights, gradients, moved, strict=True):
            step = DIFFERENCE(w, PRODUCT(rate, gradient))
            if l2.value:
                step = DIFFERENCE(step, PRODUCT(PRODUCT(rate, l2), w))
            yield step.equation(result)
        if self.bias is not None and self.updated_bias is not None:
            change = PRODUCT(rate, Quantity("∂L/∂z", self.bias_gradient))
            step = DIFFERENCE(Quantity("b", self.bias), change)
            yield step.equation(Quantity("new b", self.updated_bias))

    def _changes(self, i: int) -> list[str]:
        parts = [self.weights[i], self.data_change[i], self.l2_change[i], self.l1_change[i]]
        after = self.updated_weights[i]
        added = total([Quantity("", part) for part in parts])
        digits = added.digits_for(after, DIGITS) or DIGITS
        cells = [f"w_{{{i + 1}}}", *(number(part, digits) for part in parts), number(after)]
        return [f"${cell}$" for cell in cells]


def trace_step(
    kind: str,
    x: ArrayLike,
    y: float,
    weights: ArrayLike | None = None,
    bias: float | None = 0.0,
    learning_rate: float = 0.1,
    l1: float = 0.0,
    l2: float = 0.0,
) -> StepTrace:
    """One update on one example, for `kind` "lms", "perceptron" or "logistic".

    `weights` default to zeros, and ``bias=None`` means that the model has none. Classes are 1 and
    either 0 or −1. The penalty is l1·‖w‖₁ + (l2/2)·‖w‖²; the bias is never penalised.
    """
    if (kind := str(kind).lower()) not in _LOSSES:
        raise InputError(f"The kind of step is one of {', '.join(_LOSSES)}, not {kind!r}.")
    size = max(1, finite_array("x", x).size)
    x = finite_vector("x", x, size, "input")
    weights = (
        np.zeros(size) if weights is None else finite_vector("weights", weights, size, "input")
    )
    bias = None if bias is None else finite_number("bias", bias)
    y = _target(kind, finite_number("y", y))
    rate = finite_number("learning_rate", learning_rate, lowest=0)
    penalty = Penalty(finite_number("l1", l1, lowest=0), finite_number("l2", l2, lowest=0))

    with np.errstate(all="ignore"):
        score = weights @ x + (bias or 0.0)
        loss = float(_LOSSES[kind].value(score, y))
        derivative = float(_LOSSES[kind].gradient(score, y))
        data_change = -rate * derivative * x
        l2_change = -rate * Penalty(l2=penalty.l2).gradient(weights)
        moved = weights + data_change + l2_change
        updated = Penalty(l1=penalty.l1).prox(moved, rate)
    if not np.isfinite([loss, *updated]).all():
        raise InputError("The step overflows: the numbers are too large for floating point.")
    return StepTrace(
        kind,
        x,
        y,
        weights,
        bias,
        rate,
        penalty,
        score=float(score),
        loss=loss,
        bias_gradient=derivative,
        weight_gradients=derivative * x,
        data_change=data_change,
        l2_change=l2_change,
        l1_change=updated - moved,
        updated_weights=updated,
        updated_bias=None if bias is None else bias - rate * derivative,
    )


def _target(kind: str, y: float) -> float:
    if kind == "lms":
        return y
    if y not in (-1, 0, 1):
        raise InputError(f"y must be a class, 1 or else 0 or -1, not {y:g}.")
    return 1.0 if y == 1 else -1.0 if kind == "perceptron" else 0.0


def _each(name: str, values: np.ndarray) -> list[Quantity]:
    """The entries that are written out, with their subscripts."""
    return [Quantity(f"{name}_{{{i}}}", value) for i, value in enumerate(values[:MAX_NEURONS], 1)]
