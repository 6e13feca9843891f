import re

import numpy as np
import polars as pl
import pytest

from clearfit import InputError
from clearfit.workflow.opening import open_job
from clearfit.workflow.options import Options

ROWS = 300
rng = np.random.default_rng(0)
A, B, NOISE = rng.normal(size=(3, ROWS))
COUNTS = rng.poisson(20, size=(12, ROWS))
PRICE = rng.lognormal(5, 1, ROWS).round(2)
CLASS = rng.integers(3, size=ROWS)
OTHERS = {f"other_{i}": rng.normal(size=ROWS) + i * A for i in range(8)}
WITH_GAPS = np.where(rng.random(ROWS) < 0.1, np.nan, COUNTS[0])

LEAKS = {
    "sum": ({"a": COUNTS[0], "b": COUNTS[1]}, COUNTS[0] + COUNTS[1]),
    "sum with gaps": ({"a": WITH_GAPS, "b": COUNTS[1]}, COUNTS[0] + COUNTS[1]),
    "long total": ({f"m{i}": month for i, month in enumerate(COUNTS)}, COUNTS.sum(axis=0)),
    "small difference": ({"a": 1e4 * A + B, "b": 1e4 * A}, B),
    "rescaled copy": ({"a": 1.8 * B + 32}, B),
    "tiny units": ({"a": 1e-12 * B}, 1e9 * B),
    "float32 copy": ({"a": (3 * PRICE).astype(np.float32)}, PRICE),
    "rounded copy": ({"a": (0.92 * PRICE).round(2)}, PRICE),
    "product": ({"a": PRICE, "b": COUNTS[0]}, PRICE * COUNTS[0]),
    "relabelling": ({"a": np.array(["z", "x", "w"])[CLASS]}, np.array(["p", "q", "r"])[CLASS]),
    "codes": ({"a": np.array([5, 1, 2])[CLASS]}, np.array(["p", "q", "r"])[CLASS]),
    "a curve": ({"a": B[np.arange(len(B)) // 4]}, np.tanh(B[np.arange(len(B)) // 4])),
    "indicators": ({"a": CLASS == 1, "b": CLASS == 2}, CLASS),
}
INNOCENT = {
    "separable": ({"b": B}, B > 0),
    "separable counts": ({"b": COUNTS[0]}, COUNTS[0] > 20),
    "a little noise": ({"b": B}, B + 0.002 * NOISE),
    "one outlier": ({"b": np.append(B[1:], 1e7)}, np.append(NOISE[1:], 1e7)),
    "four rows a subject": ({"b": B[np.arange(len(B)) // 4]}, NOISE[np.arange(len(B)) // 4]),
    "many weights": ({}, sum((i + 1) * values for i, values in enumerate(OTHERS.values()))),
}


def prepared(columns, y, **options):
    with open_job(pl.DataFrame({**columns, "y": y}), "y", Options.from_keywords(**options)) as job:
        return job


@pytest.mark.parametrize("case", LEAKS)
def test_a_leak_stops_the_fit_and_is_named_exactly(case):
    columns, y = LEAKS[case]
    with pytest.raises(InputError, match="--keep") as stop:
        prepared({**OTHERS, **columns}, y)
    assert re.findall(r"--drop (\w+)", str(stop.value)) == list(columns)
    assert prepared({**OTHERS, **columns}, y, drop=list(columns)).columns == list(OTHERS)
    assert set(columns) < set(prepared({**OTHERS, **columns}, y, keep=list(columns)).columns)
    assert prepared(columns, y).columns == list(columns)


@pytest.mark.parametrize("case", INNOCENT)
def test_good_predictors_are_no_leak(case):
    columns, y = INNOCENT[case]
    assert prepared({**OTHERS, **columns, "spare": NOISE[::-1].copy()}, y).target == "y"


def test_many_columns_and_few_rows_match_by_chance_only():
    X = np.random.default_rng(1).normal(size=(20, 300))
    assert len(prepared({f"x{i}": X[:, i] for i in range(300)}, NOISE[:20]).columns) == 300


def test_keeping_one_leak_does_not_hide_another():
    with pytest.raises(InputError, match="--drop b"):
        prepared({**OTHERS, "a": 2 * B, "b": 3 * B}, B, keep=["a"])
