"""The powers and products of numeric columns that ``--degree`` adds."""

import math
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np

from clearfit.errors import InputError
from clearfit.tables.encode.steps import Number, Product
from clearfit.tables.encode.summary import Summary
from clearfit.tables.limits import MAX_DEGREE, MAX_PRODUCTS, require_within


def learn_products(
    numbers: list[Number], summaries: dict[str, Summary], degree: int
) -> list[Product]:
    """Every product of two to ``degree`` standardised numbers, scaled to a size of about one."""
    if not 1 <= degree <= MAX_DEGREE:
        raise InputError(f"--degree must be from 1 to the limit of {MAX_DEGREE}, not {degree}.")
    if degree == 1:
        return []
    factors = [index for index, number in enumerate(numbers) if not number.date]
    require_within(
        math.comb(len(factors) + degree, degree) - len(factors) - 1,
        MAX_PRODUCTS,
        f"features from --degree {degree} on {len(factors)} numeric columns",
        "Lower --degree, or leave out some columns with --drop.",
    )
    sizes = {i: _power_sizes(numbers[i], summaries[numbers[i].column], degree) for i in factors}
    products = []
    for order in range(2, degree + 1):
        for chosen in combinations_with_replacement(factors, order):
            powers = Counter(chosen).items()
            if all(power in sizes[index] for index, power in powers):
                scale = math.prod(sizes[index][power] for index, power in powers)
                products.append(Product(list(chosen), scale))
    return products


def _power_sizes(number: Number, summary: Summary, degree: int) -> dict[int, float]:
    """The root mean square of each power. k distinct values have k - 1 independent powers."""
    values = (summary.sample - number.centre) / number.scale
    highest = min(degree, len(np.unique(values)) - 1)
    sizes = {power: float(np.mean(values ** (2 * power)) ** 0.5) for power in range(2, highest + 1)}
    return {1: 1.0, **sizes}
