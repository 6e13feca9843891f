"""How the time of `diagnose`, trials included, grows with the rows, and what it finds."""

import sys
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import clearfit
from benchmarks.timing import best_time, print_header, print_row

SIZES = (10_000, 1_000_000)
COLUMNS = 20


def problem(case: str, rows: int) -> tuple[Any, Any, np.ndarray]:
    """An estimator, and rows with a product of two columns that it cannot represent."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, COLUMNS), np.float32)
    y = X[:, 0] + X[:, 1] + 2 * X[:, 2] * X[:, 3] + rng.normal(size=rows)
    if case == "logistic, frame":
        return clearfit.LogisticRegression(), pd.DataFrame(X).add_prefix("x"), y > 0
    if case == "lasso, sparse":
        rare = sparse.random_array((rows, 5000), density=0.001, rng=0, dtype=np.float32)
        return clearfit.Lasso(0.01), sparse.hstack([sparse.csr_array(X[:, :4]), rare], "csr"), y
    if case == "network":
        settings = {"activation": "identity", "max_iter": 2, "learning_rate": "cosine"}
        return clearfit.MLPRegressor(hidden_layer_sizes=(64, 64), **settings), X, y
    return clearfit.Ridge(), X, y


def main(wanted: str) -> None:
    header = [
        "case",
        *(f"{rows:,} rows, ms" for rows in SIZES),
        "ratio",
        "fault found",
        "error after remedy ÷ before",
    ]
    print_header("diagnose", header)
    for case in "ridge", "logistic, frame", "lasso, sparse", "network":
        if wanted not in case:
            continue
        times, found = [], []
        for rows in SIZES:
            model, X, y = problem(case, rows)
            n = rows * 4 // 5
            model.fit(X[:n], y[:n])
            seconds, diagnosis = best_time(
                partial(clearfit.diagnose, model, X[:n], y[:n], X[n:], y[n:])
            )
            times.append(seconds)
            found.append("underfitting" in diagnosis.codes)
        milliseconds = (f"{1000 * seconds:.0f}" for seconds in times)
        tried = diagnosis.findings[0].tried if diagnosis.findings else None
        gain = f"{tried.after / tried.before:.2f}" if tried else "none tried"
        growth = f"{times[1] / times[0]:.2f}"
        print_row([case, *milliseconds, growth, "yes" if all(found) else "NO", gain])


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "")
