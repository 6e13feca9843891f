"""Formulas that can be written with symbols or with numbers, and whose numbers add up on paper."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from clearfit.trace.blocks import Equation
from clearfit.trace.notation import DIGITS, factor, number, rounded, shortened

# This many significant digits tell any two float64 numbers apart.
ALL_DIGITS = 17

_PLACE = re.compile(r"<(\d+)>")
# A place where a negative number needs no brackets: first in its bracket, and in no product.
# A template that is one place alone may itself be a factor.
_OPEN_PLACE = re.compile(r"(?!^<\d+>$)(?<![^(|\[])<(\d+)>(?![^ )|])")


class Quantity(NamedTuple):
    symbol: str
    value: float

    def symbols(self) -> str:
        return self.symbol

    def numbers(self, digits: int) -> str:
        return factor(self.value, digits)

    def on_paper(self, digits: int) -> float:
        return np.float64(rounded(self.value, digits))


class Formula(NamedTuple):
    """A `template`, in which <0>, <1>, … stand for the operands, and the function that it means."""

    template: str
    compute: Callable[..., float]

    def __call__(self, *operands: "Quantity | Term") -> "Term":
        return Term(self, operands)


class Term(NamedTuple):
    """A formula with its operands."""

    formula: Formula
    operands: Sequence["Quantity | Term"]

    def symbols(self) -> str:
        return filled(self.formula.template, [operand.symbols() for operand in self.operands])

    def numbers(self, digits: int) -> str:
        def bare(place: re.Match[str]) -> str:
            operand = self.operands[int(place[1])]
            return number(operand.value, digits) if isinstance(operand, Quantity) else place[0]

        template = _OPEN_PLACE.sub(bare, self.formula.template)
        return filled(template, [operand.numbers(digits) for operand in self.operands])

    def on_paper(self, digits: int) -> float:
        """What a reader gets from the numbers as they are written."""
        return self.formula.compute(*(operand.on_paper(digits) for operand in self.operands))

    def digits_for(self, result: float, digits: int) -> int | None:
        """The fewest digits of the operands that give `result` to about its last of `digits`.

        A subtraction of near equals needs more than `digits`. None if float64 has too few, as for
        1 − a when a saturated unit's output has been rounded to 1.
        """
        if "…" in self.symbols():
            return digits
        shown, tolerance = float(rounded(result, digits)), 10.0 ** (1 - digits)
        with np.errstate(all="ignore"):
            for tried in range(digits, ALL_DIGITS + 1):
                if math.isclose(self.on_paper(tried), shown, rel_tol=tolerance):
                    return tried
        return None

    def working(self, result: float, digits: int = DIGITS) -> list[str]:
        """The numbers put in, where they can give the result, and then the result."""
        needed = self.digits_for(result, digits)
        return [*([self.numbers(needed)] if needed else []), number(result, digits)]

    def equation(self, result: Quantity, digits: int = DIGITS) -> Equation:
        return result.symbol, self.symbols(), *self.working(result.value, digits)


def total(terms: Sequence[Quantity | Term], count: int | None = None) -> Term:
    """The sum of `count` terms, of which these are the first. By default they are all."""
    places = (f"<{place}>" for place in range(len(terms)))
    return Formula(shortened(places, count or len(terms)), lambda *values: sum(values))(*terms)


def output_digits(z: float, a: float, digits: int = DIGITS) -> int:
    """Enough digits to tell a saturated unit's output from ±1: its gradient lies in the gap."""
    if rounded(z, digits) != rounded(a, digits):
        for tried in range(digits, ALL_DIGITS + 1):
            if rounded(abs(a), tried) != "1":
                return tried
    return digits


def filled(template: str, operands: Sequence[str]) -> str:
    """`template` with the operands put in. A function's own brackets serve its argument too."""

    def operand(place: re.Match[str]) -> str:
        text = operands[int(place[1])]
        # A symbol that has a superscript already cannot take an exponent bare.
        stacked = template.startswith("^", place.end()) and text.endswith(")}")
        return f"({text})" if stacked else text

    return re.sub(r"\(\(([^()]*)\)\)", r"(\1)", _PLACE.sub(operand, template))


PRODUCT = Formula("<0>·<1>", np.multiply)
DIFFERENCE = Formula("<0> − <1>", np.subtract)
HALF_SQUARE = Formula("½·(<0> − <1>)^{2}", lambda y, a: (y - a) ** 2 / 2)
LOG_LIKELIHOOD = Formula(
    "<0>·log(<1>) + (1 − <0>)·log(1 − <1>)", lambda y, p: y * np.log(p) + (1 - y) * np.log(1 - p)
)
NEGATED = Formula("−(<0>)", np.negative)
