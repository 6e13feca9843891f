"""Rules for estimators' parameters, checked at `fit` in a few microseconds."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from clearfit.errors import InputError


class Rule(NamedTuple):
    """What a parameter may be: `description` completes "alpha must be ...". Join with ``|``."""

    description: str
    allows: Callable[[object], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.allows(value) or other.allows(value),
        )

    def check(self, name: str, value: object) -> None:
        if not self.allows(value):
            raise InputError(f"{name} must be {self.description}; got {value!r}.")


def number(low: float = -math.inf, high: float = math.inf, ends: str = "[)") -> Rule:
    """A real number in an interval. `ends` is "[]", "[)", "(]" or "()"; NaN never passes."""

    def allows(value: object) -> bool:
        return (
            isinstance(value, (float, int, np.floating, np.integer))
            and bool(low <= value if ends[0] == "[" else low < value)
            and bool(value <= high if ends[1] == "]" else value < high)
        )

    return Rule(f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}", allows)


def integer(low: int) -> Rule:
    return Rule(
        f"an integer of at least {low}",
        lambda value: isinstance(value, (int, np.integer)) and bool(value >= low),
    )


def one_of(*choices: str | None) -> Rule:
    return Rule(
        " or ".join(map(repr, choices)),
        lambda value: (value is None or isinstance(value, str)) and value in choices,
    )


def instance_of(description: str, *types: type) -> Rule:
    return Rule(description, lambda value: isinstance(value, types))


NONE = one_of(None)
BOOLEAN = instance_of("True or False", bool, np.bool_)
POSITIVE = number(0, ends="()")
NON_NEGATIVE = number(0)
FRACTION = number(0, 1, "[]")
CALLABLE = Rule("a function", callable)
ARRAY = Rule("an array", lambda value: not isinstance(value, str) and hasattr(value, "__len__"))
RANDOM_STATE = NONE | integer(0) | instance_of("a RandomState", np.random.RandomState)
VERBOSE = integer(0) | BOOLEAN
N_JOBS = NONE | instance_of("an integer", int, np.integer)
CLASS_WEIGHT = one_of(None, "balanced") | instance_of("a dict from class to weight", Mapping)
SPLITS = (
    NONE
    | integer(2)
    | Rule(
        "a splitter or an iterable of (train, test) indices",
        lambda value: (
            not isinstance(value, str) and (hasattr(value, "split") or hasattr(value, "__iter__"))
        ),
    )
)


def check_parameters(estimator: BaseEstimator, rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        rule.check(name, getattr(estimator, name))
