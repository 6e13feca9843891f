"""A table whose names and labels would be markup, formulas or terminal codes if taken for such."""

import numpy as np
import polars as pl

TARGET = "</title><i>$y_^$"
NUMBERS = ["<script>alert(1)</script>", "cost $a_^$ [red]", '_"><img src=x onerror=alert(1)>']
CATEGORY = "{{ 7 * 7 }} & co"
LEVELS = ["<b>bold", "$\\frac$", "w" * 150]
CLASSES = ["<u>a", "_$b_^$", "c'\"[/]"]


def awkward_table(classes):
    rng = np.random.default_rng(0)
    numbers, level = rng.normal(size=(3, 400)), rng.integers(3, size=400)
    y = numbers.sum(axis=0) + level + rng.normal(size=400)
    if classes:
        y = np.array(CLASSES)[np.argsort(np.argsort(y)) * classes // 400]
    columns = dict(zip(NUMBERS, numbers, strict=True))
    return pl.DataFrame({**columns, CATEGORY: np.array(LEVELS)[level], TARGET: y})
