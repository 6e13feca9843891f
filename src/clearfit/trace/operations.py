"""What an expression may contain: each operation's value, and its slope in each operand."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clearfit.maths.activations import ACTIVATIONS
from clearfit.trace.activations import FORMULAS


class Slope(NamedTuple):
    """A partial derivative. In `formula`, <0> and <1> stand for the operands."""

    formula: str
    value: Callable[..., Any]


class Operation(NamedTuple):
    formula: str
    value: Callable[..., Any]
    slopes: tuple[Slope, ...]
    # What the operands must satisfy, for the message when they do not.
    domain: str = ""


def _slope_in_base(base: Any, exponent: Any) -> Any:
    return exponent * base ** (exponent - 1) if exponent else 0.0


def _slope_in_exponent(base: Any, exponent: Any) -> Any:
    return 0.0 if base == 0 and exponent > 0 else base**exponent * np.log(base)


def _function(
    name: str,
    value: Callable[..., Any],
    slope: str,
    derivative: Callable[..., Any],
    domain: str = "",
) -> tuple[str, Operation]:
    return name, Operation(f"{name}(<0>)", value, (Slope(slope, derivative),), domain)


_ONE = Slope("1", lambda *_: 1.0)
_MINUS_ONE = Slope("(−1)", lambda *_: -1.0)

ADD = Operation("<0> + <1>", np.add, (_ONE, _ONE))
SUBTRACT = Operation("<0> − <1>", np.subtract, (_ONE, _MINUS_ONE))
NEGATE = Operation("−<0>", np.negative, (_MINUS_ONE,))
MULTIPLY = Operation(
    "<0>·<1>", np.multiply, (Slope("<1>", lambda a, b: b), Slope("<0>", lambda a, b: a))
)
DIVIDE = Operation(
    "<0>/<1>",
    np.divide,
    (Slope("(1/<1>)", lambda a, b: 1 / b), Slope("(−<0>/<1>^{2})", lambda a, b: -a / b / b)),
    "a divisor must not be 0",
)
POWER = Operation(
    "<0>^{<1>}",
    np.power,
    (Slope("<1>·<0>^{<1>−1}", _slope_in_base), Slope("<0>^{<1>}·log(<0>)", _slope_in_exponent)),
    "a negative base needs a fixed whole exponent, and a base of 0 an exponent of at least 1",
)

FUNCTIONS = dict(
    [
        _function("exp", np.exp, "exp(<0>)", np.exp),
        _function("log", np.log, "(1/<0>)", np.reciprocal, "log needs a number above 0"),
        _function(
            "sqrt",
            np.sqrt,
            "(1/(2·sqrt(<0>)))",
            lambda a: 0.5 / np.sqrt(a),
            "sqrt needs a number of at least 0, and its slope one above 0",
        ),
        _function("abs", np.abs, "sign(<0>)", np.sign),
        _function("sin", np.sin, "cos(<0>)", np.cos),
        _function("cos", np.cos, "(−sin(<0>))", lambda a: -np.sin(a)),
        *(
            _function(name, activation.value, FORMULAS[name].slope_at("<0>"), activation.gradient)
            for name, activation in ACTIVATIONS.items()
        ),
    ]
)
ALIASES = {"ln": "log", "logistic": "sigmoid", "σ": "sigmoid"}
