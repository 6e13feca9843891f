"""Least squares, ridge and the lasso against scikit-learn, skglm, celer and glum.

Usage: python -m benchmarks least_squares [FILTER ...]

Each peer runs at the loosest tolerance that brings it within 1e-6 of the optimal objective.
clearfit must come as close. It runs at its defaults, except where both sides may iterate: there
it has the same choice. That is for sparse least squares and sparse or large ridge.
Only problems whose table or name contains a FILTER are run. scikit-learn-intelex joins where it is
installed. `--every-solver` also tries the peers' solvers that lose by far on these shapes.
"""

import functools
import sys
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import celer
import glum
import numpy as np
import pandas as pd
import skglm
from scipy import signal, sparse
from sklearn import linear_model

import clearfit
from benchmarks.timing import best_peer_time, best_time, geometric_mean, print_header, print_row

ACCURACY = 1e-6
TOLERANCES = [10.0**-power for power in range(1, 11)]
EVERY_SOLVER = "--every-solver" in sys.argv
FILTERS = [word for word in sys.argv[1:] if not word.startswith("--")]


@functools.lru_cache(maxsize=1)
def dense(n: int, p: int) -> tuple[Any, np.ndarray]:
    """Neighbouring columns are correlated 0.6."""
    rng = np.random.default_rng(0)
    X = signal.lfilter([0.8], [1, -0.6], rng.standard_normal((n, p)))
    return X, target(X, rng, min(max(p // 5, 2), 50))


@functools.lru_cache(maxsize=1)
def scattered(n: int, p: int, entries: int) -> tuple[Any, np.ndarray]:
    rng = np.random.default_rng(0)
    places = (rng.integers(size, size=entries, dtype=np.int32) for size in (n, p))
    X = sparse.csc_matrix((rng.standard_normal(entries), tuple(places)), shape=(n, p))
    return X, target(X, rng, 200)


def target(X: Any, rng: np.random.Generator, n_used: int) -> np.ndarray:
    coef = np.zeros(X.shape[1])
    coef[rng.choice(len(coef), n_used, replace=False)] = rng.standard_normal(n_used)
    clean = X @ coef
    return 1 + clean + clean.std() / 3 * rng.standard_normal(len(clean))


def with_categories(X: np.ndarray) -> np.ndarray:
    """Two columns become ten levels each, which are aliased with the intercept."""
    levels = [np.eye(10)[np.argsort(column) % 10] for column in X.T[:2]]
    return np.hstack([X[:, 2:], *levels])


class Problem(NamedTuple):
    name: str
    kind: str
    shape: tuple[int, ...]
    form: Callable[[Any], Any] = lambda X: X
    weighted: bool = False
    # The lasso's α, as a share of the one that leaves every coefficient at zero.
    share: float = 0.05


TALL, WIDE, SPARSE = (200_000, 100), (500, 20_000), (20_000, 50_000, 1_000_000)
MEDIUM = (60_000, 70)
TABLES = {
    "Main problems": [
        Problem("least squares", "LinearRegression", TALL),
        Problem("ridge", "Ridge", TALL),
        Problem("RidgeCV, 30 values", "RidgeCV", TALL),
        Problem("lasso", "Lasso", TALL, share=0.01),
        Problem("LassoCV", "LassoCV", TALL),
        Problem("wide lasso", "Lasso", WIDE, np.asfortranarray),
        Problem("sparse lasso", "Lasso", SPARSE),
    ],
    "Other forms of input": [
        Problem("ridge, float32", "Ridge", MEDIUM, np.float32),
        Problem("ridge, Fortran order", "Ridge", MEDIUM, np.asfortranarray),
        Problem("ridge, weights", "Ridge", MEDIUM, weighted=True),
        Problem("ridge, pandas", "Ridge", MEDIUM, pd.DataFrame),
        Problem("lasso, float32", "Lasso", MEDIUM, np.float32),
        Problem("lasso, Fortran order", "Lasso", MEDIUM, np.asfortranarray),
        Problem("lasso, weights", "Lasso", MEDIUM, weighted=True),
        Problem("least squares, aliased", "LinearRegression", MEDIUM, with_categories),
        Problem("wide lasso, C order", "Lasso", (311, 7_001)),
        Problem("wide lasso, float32", "Lasso", (311, 7_001), np.float32),
        Problem("sparse lasso, CSR", "Lasso", (30_011, 9_001, 600_000), sparse.csr_matrix),
    ],
    "Other shapes": [
        Problem("narrow least squares", "LinearRegression", (1_000_003, 7)),
        Problem("narrow ridge", "Ridge", (1_000_003, 7)),
        Problem("narrow lasso", "Lasso", (1_000_003, 7)),
        Problem("squarish least squares", "LinearRegression", (7_001, 903)),
        Problem("squarish ridge", "Ridge", (7_001, 903)),
        Problem("ridge, 300 columns", "Ridge", (20_000, 300)),
        Problem("ridge, 900 columns", "Ridge", (20_000, 900)),
        Problem("ridge, 3,000 columns", "Ridge", (5_000, 3_000)),
        Problem("squarish lasso", "Lasso", (7_001, 903), share=0.01),
        Problem("squarish multi-task lasso", "MultiTaskLasso", (7_001, 903)),
        Problem("wide least squares", "LinearRegression", (311, 7_001)),
        Problem("wide ridge", "Ridge", (311, 7_001)),
        Problem("wide RidgeCV", "RidgeCV", (311, 7_001)),
        Problem("wide elastic net", "ElasticNet", (311, 7_001), share=0.02),
        Problem("wide LassoCV", "LassoCV", (101, 1_003)),
        Problem("sparse ridge", "Ridge", (30_011, 9_001, 600_000), sparse.csr_matrix),
        Problem("sparse least squares", "LinearRegression", (30_011, 9_001, 600_000)),
    ],
    "Small data": [
        Problem(f"small {kind}", kind, shape)
        for shape in [(100, 10), (2_000, 40)]
        for kind in ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV"]
    ],
}


class Race:
    def __init__(self, problem: Problem) -> None:
        self.kind = kind = problem.kind
        X, y = (dense if len(problem.shape) == 2 else scattered)(*problem.shape)
        self.X = problem.form(X)
        self.exact_X = self.X if sparse.issparse(X) else np.asarray(self.X, np.float64)
        self.y = y = np.column_stack([y, X[:, 0] - y, X[:, 9]]) if "Multi" in kind else y
        self.weight = np.linspace(0.5, 1.5, len(y)) if problem.weighted else None
        slopes = (X.T @ (y - y.mean(axis=0))).reshape(X.shape[1], -1)
        alpha = problem.share * np.linalg.norm(slopes, axis=1).max() / len(y)
        self.parameters: dict[str, Any] = {
            "LinearRegression": {},
            "Ridge": {"alpha": 1.0},
            "RidgeCV": {"alphas": np.logspace(-2, 4, 30)},
            # Naming eps keeps clearfit to the same 100 values as the peers.
            "LassoCV": {"eps": 1.001e-3 if X.shape[0] > X.shape[1] else 1e-2},
            "ElasticNet": {"alpha": 2 * alpha, "l1_ratio": 0.5},
        }.get(kind, {"alpha": alpha})

    def fit(self, model: Any) -> Any:
        weights = {} if self.weight is None else {"sample_weight": self.weight}
        return model.fit(self.X, self.y, **weights)

    def objective(self, model: Any, alpha: float) -> float:
        coef = np.asarray(model.coef_, np.float64)
        errors = (self.y - self.exact_X @ coef.T - model.intercept_) ** 2
        mean = np.average(errors, axis=0, weights=self.weight).sum()
        if "Ridge" in self.kind or self.kind == "LinearRegression":
            # An exact fit is judged against the size of the target.
            return mean + alpha * (coef**2).sum() / len(self.y) + 1e-9 * self.y.var()
        ratio = self.parameters.get("l1_ratio", 1.0)
        lengths = np.linalg.norm(np.atleast_2d(coef), axis=0)
        return mean / 2 + alpha * (ratio * lengths + (1 - ratio) / 2 * lengths**2).sum()

    def is_accurate(self, model: Any) -> bool:
        alpha = float(getattr(model, "alpha_", self.parameters.get("alpha", 0.0)))
        return self.objective(model, alpha) <= self.optimum(alpha) * (1 + ACCURACY)

    @functools.cache  # noqa: B019
    def optimum(self, alpha: float) -> float:
        """From a very tight fit. A peer that beats it stops the run."""
        kind = self.kind.removesuffix("CV").replace("LinearRegression", "Ridge")
        ratio = {"l1_ratio": 0.5} if kind == "ElasticNet" else {}
        return self.objective(self.fit(getattr(clearfit, kind)(alpha, tol=1e-11, **ratio)), alpha)

    def peers(self) -> Iterator[tuple[str, Callable[[float], Any]]]:
        kind, given = self.kind, self.parameters
        n, p = self.X.shape
        is_sparse = sparse.issparse(self.X)
        theirs = getattr(linear_model, kind)
        alpha = given.get("alpha", 0.0)
        if kind == "RidgeCV":
            for mode in ["auto", "svd", "eigen"][: 3 if EVERY_SOLVER and n < 5000 else 1]:
                yield f"scikit-learn {mode}", lambda _, mode=mode: theirs(gcv_mode=mode, **given)
        elif kind == "Ridge":
            solvers = ["sparse_cg", "lsqr"] + ([] if is_sparse else ["cholesky"])
            for solver in solvers + ["svd", "sag", "saga"] * (EVERY_SOLVER and not is_sparse):
                yield f"scikit-learn {solver}", lambda tol, s=solver: theirs(solver=s, tol=tol)
            if find_spec("sklearnex") and not is_sparse:
                from sklearnex.linear_model import Ridge

                yield "scikit-learn-intelex", lambda _: Ridge()
        elif kind == "LinearRegression":
            yield "scikit-learn", lambda tol: theirs(tol=tol if is_sparse else 1e-6)
        else:
            if n > p and not is_sparse and kind != "MultiTaskLasso":
                yield "scikit-learn, Gram", lambda tol: theirs(precompute=True, tol=tol, **given)
            if kind != "LassoCV" or n < p:
                yield "scikit-learn", lambda tol: theirs(tol=tol, max_iter=10_000, **given)
            for library in (skglm, celer):
                if hasattr(library, kind) and (EVERY_SOLVER or n < 50 * p):
                    make = getattr(library, kind)
                    yield library.__name__, lambda tol, make=make: make(tol=tol, **given)
        if kind in ("LinearRegression", "Ridge", "Lasso") and p <= 100:
            options = {"alpha": alpha / n, "l1_ratio": 0}
            options = {"alpha": alpha, "l1_ratio": 1} if kind == "Lasso" else options
            yield "glum", lambda tol: glum.GeneralizedLinearRegressor(gradient_tol=tol, **options)

    def fastest_peer(self) -> tuple[float, str]:
        best = (np.inf, "none comes close enough")
        for name, make in self.peers():
            for tol in TOLERANCES[3 if self.kind == "LassoCV" else 0 :]:
                try:
                    model = self.fit(make(tol))
                except (AttributeError, ValueError, TypeError):
                    # The peer does not take this input, or this version of scikit-learn.
                    break
                if self.is_accurate(model):
                    self.check_optimum(model)
                    job = functools.partial(self.fit, make(tol))
                    best = min(best, (best_peer_time(job, 20, 0.2), name))
                    break
        return best

    def check_optimum(self, model: Any) -> None:
        alpha = float(getattr(model, "alpha_", self.parameters.get("alpha", 0.0)))
        assert self.objective(model, alpha) >= self.optimum(alpha) * (1 - 1e-9)


def race_table(title: str, problems: list[Problem]) -> None:
    print_header(title, ["problem", "size", "fastest peer", "peer ms", "clearfit ms", "ratio"])
    ratios = []
    for problem in problems:
        race = Race(problem)
        model = getattr(clearfit, problem.kind)(**race.parameters)
        is_large_ridge = problem.kind == "Ridge" and min(race.X.shape) > 400
        if is_large_ridge or (sparse.issparse(race.X) and problem.kind == "LinearRegression"):
            next(tol for tol in TOLERANCES if race.is_accurate(race.fit(model.set_params(tol=tol))))
        seconds, _ = best_time(functools.partial(race.fit, model), 30, 0.4)
        assert model.converged_
        assert race.is_accurate(model), f"{problem.name}: clearfit is not within {ACCURACY}"
        peer_seconds, peer = race.fastest_peer()
        ratios.append(peer_seconds / seconds)
        size = "{:,} × {:,}".format(*race.X.shape)
        times = [f"{1e3 * value:,.2f}" for value in (peer_seconds, seconds)]
        print_row([problem.name, size, peer, *times, f"{ratios[-1]:.1f}×"])
        Race.optimum.cache_clear()
    finite = [ratio for ratio in ratios if np.isfinite(ratio)]
    print(f"\nGeometric mean {geometric_mean(finite):.1f}×, least {min(ratios):.1f}×.")


def growth_table() -> None:
    columns = ["estimator", "extra peak memory / X", "float32, Fortran", "time for 10× the rows"]
    print_header("Memory and growth, 200,000 × 100", columns)
    X, y = dense(*TALL)
    other = np.asfortranarray(X, np.float32)

    def peak(model: Any, X: np.ndarray) -> str:
        tracemalloc.start()
        model.fit(X, y)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return f"{most / X.nbytes:.3f}"

    for kind in ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV"]:
        model = getattr(clearfit, kind)()
        few, many = (
            best_time(functools.partial(model.fit, X[:n], y[:n]), 5, 0.2)[0]
            for n in (len(y) // 10, len(y))
        )
        model.fit(other[:500], y[:500])
        print_row([kind, peak(model, X), peak(model, other), f"{many / few:.1f}×"])


def is_wanted(text: str) -> bool:
    return not FILTERS or any(word.lower() in text.lower() for word in FILTERS)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for title, listed in TABLES.items():
        if chosen := [problem for problem in listed if is_wanted(f"{title}: {problem.name}")]:
            race_table(title, chosen)
    if is_wanted("Memory and growth"):
        growth_table()
