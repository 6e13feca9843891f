"""One step of LMS, the perceptron or logistic regression, and what L1 and L2 add to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from clearfit.errors import InputError
from clearfit.maths.activations import Sigmoid
from clearfit.maths.losses import LogLoss, SquaredError
from clearfit.maths.margin_losses import Hinge
from clearfit.maths.penalties import Penalty
from clearfit.trace.blocks import Block, Equation, Equations, Heading, Paragraph, Table
from clearfit.trace.diagram import MAX_NEURONS
from clearfit.trace.inputs import finite_array, finite_number, finite_vector
from clearfit.trace.notation import factor, number, shortened, vector
from clearfit.trace.shown import Shown

_LOSSES: dict[str, Any] = {"lms": SquaredError(), "perceptron": Hinge(0.0), "logistic": LogLoss()}
_TITLES = {"lms": "LMS", "perceptron": "the perceptron", "logistic": "logistic regression"}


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
                f"The example is $x = {vector(self.x, MAX_NEURONS)}$, "
                f"$y = {number(self.y)}$. The model "
                f"has $w = {vector(self.weights, MAX_NEURONS)}$ and {bias}, and the "
                "learning rate is "
                f"$η = {number(self.learning_rate)}$."
            ),
            Heading("Forward"),
            Equations([self._score(), *self._loss()]),
            Heading("Backward"),
            Equations([self._slope(), *map(self._gradient, self._shown)]),
            Heading("Update"),
            *self._update(),
        ]

    @property
    def _shown(self) -> range:
        return range(min(len(self.x), MAX_NEURONS))

    def _score(self) -> Equation:
        names = shortened((f"{_w(i)}·x_{{{i + 1}}}" for i in self._shown), len(self.x))
        numbers = shortened(
            (f"{factor(self.weights[i])}·{factor(self.x[i])}" for i in self._shown), len(self.x)
        )
        if self.bias is None:
            return "z", names, numbers, number(self.score)
        return "z", f"{names} + b", f"{numbers} + {factor(self.bias)}", number(self.score)

    def _loss(self) -> Iterator[Equation]:
        y, z, loss = factor(self.y), factor(self.score), number(self.loss)
        if self.kind == "lms":
            yield "L", "½·(y − z)^{2}", f"½·({y} − {z})^{{2}}", loss
        elif self.kind == "perceptron":
            yield "L", "max(0, −y·z)", f"max(0, −{y}·{z})", loss
        else:
            p = number(Sigmoid().value(self.score))
            yield "p", "sigmoid(z)", f"sigmoid({number(self.score)})", p
            yield (
                "L",
                "−y·log(p) − (1 − y)·log(1 − p)",
                f"−{y}·log({p}) − (1 − {y})·log(1 − {p})",
                loss,
            )

    def _slope(self) -> Equation:
        y, z = factor(self.y), factor(self.score)
        forms = {
            "lms": ("z − y", f"{z} − {y}"),
            "perceptron": ("−y·[y·z ≤ 0]", f"−{y}·[{y}·{z} ≤ 0]"),
            "logistic": ("p − y", f"{number(Sigmoid().value(self.score))} − {y}"),
        }
        return "∂L/∂z", *forms[self.kind], number(self.bias_gradient)

    def _gradient(self, i: int) -> Equation:
        numbers = f"{factor(self.bias_gradient)}·{factor(self.x[i])}"
        return f"∂L/∂{_w(i)}", f"(∂L/∂z)·x_{{{i + 1}}}", numbers, number(self.weight_gradients[i])

    def _update(self) -> Iterator[Block]:
        l1, l2 = self.penalty
        rate = factor(self.learning_rate)
        prose = "Each weight steps against its gradient."
        if self.kind == "perceptron":
            verdict = "a mistake" if self.bias_gradient else "no mistake, so its gradient is 0"
            prose += f" Here $y·z = {number(self.y * self.score)}$: the example is {verdict}."
        if l2:
            prose += f" L2, with $λ_{{2}} = {number(l2)}$, also takes away a share of each weight."
        lines = list(map(self._descent, self._shown))
        if self.bias is not None and self.updated_bias is not None:
            numbers = f"{number(self.bias)} − {rate}·{factor(self.bias_gradient)}"
            lines.append(("new b", "b − η·∂L/∂z", numbers, number(self.updated_bias)))
        yield from (Paragraph(prose), Equations(lines))
        if l1:
            yield Paragraph(
                f"L1, with $λ_{{1}} = {number(l1)}$, then moves each weight the same "
                "distance towards 0, "
                "and stops there. That is how it makes weights exactly 0."
            )
            yield Equations(list(map(self._threshold, self._shown)))
        if l1 or l2:
            columns = (
                self.weights,
                self.data_change,
                self.l2_change,
                self.l1_change,
                self.updated_weights,
            )
            rows = [
                [f"${_w(i)}$", *(f"${number(column[i])}$" for column in columns)]
                for i in self._shown
            ]
            yield Table(
                ["weight", "before", "the example adds", "L2 adds", "L1 adds", "after"], rows
            )

    def _descent(self, i: int) -> Equation:
        rate, weight = factor(self.learning_rate), self.weights[i]
        formula = f"{_w(i)} − η·∂L/∂{_w(i)}"
        numbers = f"{number(weight)} − {rate}·{factor(self.weight_gradients[i])}"
        if self.penalty.l2:
            formula += f" − η·λ_{{2}}·{_w(i)}"
            numbers += f" − {rate}·{factor(self.penalty.l2)}·{factor(weight)}"
        name = f"u_{{{i + 1}}}" if self.penalty.l1 else f"new {_w(i)}"
        return name, formula, numbers, number(self.updated_weights[i] - self.l1_change[i])

    def _threshold(self, i: int) -> Equation:
        u, value = f"u_{{{i + 1}}}", number(self.updated_weights[i] - self.l1_change[i])
        distance = f"{factor(self.learning_rate)}·{factor(self.penalty.l1)}"
        return (
            f"new {_w(i)}",
            f"sign({u})·max(0, |{u}| − η·λ_{{1}})",
            f"sign({value})·max(0, |{value}| − {distance})",
            number(self.updated_weights[i]),
        )


def trace_step(
    kind: str,
    x: Any,
    y: float,
    weights: Any = None,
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
        loss, slope = float(_LOSSES[kind].value(score, y)), float(_LOSSES[kind].gradient(score, y))
        data_change = -rate * slope * x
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
        bias_gradient=slope,
        weight_gradients=slope * x,
        data_change=data_change,
        l2_change=l2_change,
        l1_change=updated - moved,
        updated_weights=updated,
        updated_bias=None if bias is None else bias - rate * slope,
    )


def _target(kind: str, y: float) -> float:
    if kind == "lms":
        return y
    if y not in (-1, 0, 1):
        raise InputError(f"y must be a class, 1 or else 0 or -1, not {y:g}.")
    return 1.0 if y == 1 else -1.0 if kind == "perceptron" else 0.0


def _w(i: int) -> str:
    return f"w_{{{i + 1}}}"
