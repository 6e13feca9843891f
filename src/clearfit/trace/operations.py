"""What an expression may contain: each operation's value, and its derivative in each operand."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clearfit.maths.activations import ACTIVATIONS
from clearfit.trace.activations import formulas_of
from clearfit.trace.terms import DIFFERENCE, PRODUCT, Formula


class Operation(NamedTuple):
    formula: Formula
    derivatives: tuple[Formula, ...]
    # What the operands must satisfy, for the message when they do not.
    domain: str = ""


def _derivative_in_base(base: float, exponent: float) -> float:
    return exponent * base ** (exponent - 1) if exponent else 0.0


def _derivative_in_exponent(base: float, exponent: float) -> float:
    return 0.0 if base == 0 and exponent > 0 else base**exponent * np.log(base)


def _function(
    name: str, value: Callable[..., float], derivative: Formula, domain: str = ""
) -> tuple[str, Operation]:
    return name, Operation(Formula(f"{name}(<0>)", value), (derivative,), domain)


_ONE = Formula("1", lambda *_: 1.0)
_MINUS_ONE = Formula("(−1)", lambda *_: -1.0)

ADD = Operation(Formula("<0> + <1>", np.add), (_ONE, _ONE))
SUBTRACT = Operation(DIFFERENCE, (_ONE, _MINUS_ONE))
NEGATE = Operation(Formula("−<0>", np.negative), (_MINUS_ONE,))
MULTIPLY = Operation(PRODUCT, (Formula("<1>", lambda a, b: b), Formula("<0>", lambda a, b: a)))
DIVIDE = Operation(
    Formula("<0>/<1>", np.divide),
    (Formula("(1/<1>)", lambda a, b: 1 / b), Formula("(−<0>/<1>^{2})", lambda a, b: -a / b / b)),
    "a divisor must not be 0",
)
POWER = Operation(
    Formula("<0>^{<1>}", np.power),
    (
        Formula("<1>·<0>^{<1>−1}", _derivative_in_base),
        Formula("<0>^{<1>}·log(<0>)", _derivative_in_exponent),
    ),
    "a negative base needs a fixed whole exponent, and a base of 0 an exponent of at least 1",
)

FUNCTIONS = dict(
    [
        _function("exp", np.exp, Formula("exp(<0>)", np.exp)),
        _function("log", np.log, Formula("(1/<0>)", np.reciprocal), "log needs a number above 0"),
        _function(
            "sqrt",
            np.sqrt,
            Formula("(1/(2·sqrt(<0>)))", lambda a: 0.5 / np.sqrt(a)),
            "sqrt needs a number of at least 0, and its slope one above 0",
        ),
        _function("abs", np.abs, Formula("sign(<0>)", np.sign)),
        _function("sin", np.sin, Formula("cos(<0>)", np.cos)),
        _function("cos", np.cos, Formula("(−sin(<0>))", lambda a: -np.sin(a))),
        *(
            _function(name, activation.value, formulas_of(name).derivative_in_z)
            for name, activation in ACTIVATIONS.items()
        ),
    ]
)
ALIASES = {"ln": "log", "logistic": "sigmoid", "σ": "sigmoid"}
