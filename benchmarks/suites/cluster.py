"""Fits on Dask worker processes on this machine.

Arguments choose among the parts: memory, scaling, peers, networks.
"""

import copy
import json
import os
import sys
import tempfile
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
import polars as pl
import psutil
from distributed import Client, wait
from scipy.special import expit
from sklearn.metrics import log_loss

import clearfit
from benchmarks.suites.tables import CLEARFIT, run
from benchmarks.timing import best_time, print_header, print_row

WORKER_LIMIT = 600e6


# Dask sets OMP_NUM_THREADS=1 for its workers here, where it would hold back the other fits too.
@patch.dict(os.environ)
def workers(count: int, memory: float | str = "auto") -> Client:
    return Client(
        n_workers=count,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs="ERROR",
    )


def block(seed: int, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, with neighbouring columns correlated; a numeric target; and two classes."""
    rng = np.random.default_rng(seed + 1)
    X = rng.normal(size=(rows, columns))
    X[:, 1:] += 0.7 * X[:, :-1]
    scores = X @ np.random.default_rng(0).normal(size=columns) * 2 / columns**0.5
    return X, scores + rng.normal(size=rows), rng.random(rows) < expit(scores)


def held_by_workers(blocks: int, rows: int, columns: int) -> tuple[da.Array, ...]:
    parts = [dask.delayed(block, nout=3)(seed, rows, columns) for seed in range(blocks)]
    shapes = (((rows, columns), float), ((rows,), float), ((rows,), bool))
    arrays = dask.persist(
        *(
            da.concatenate([da.from_delayed(part[at], *shape) for part in parts])
            for at, shape in enumerate(shapes)
        )
    )
    wait(arrays)
    return arrays


@contextmanager
def peak_megabytes():
    """Yields a list whose one entry follows this process's highest memory."""
    peak, done = [0.0], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], psutil.Process().memory_info().rss / 1e6)

    threading.Thread(target=watch).start()
    try:
        yield peak
    finally:
        done.set()


def write_block(folder: Path, seed: int, rows: int, columns: int) -> None:
    X, y, label = block(seed, rows, columns)
    for name, values in (("X", X), ("y", y), ("label", label)):
        np.save(folder / f"{name}-{seed}.npy", values)
    table = pl.DataFrame(X.astype(np.float32)).with_columns(y=y)
    table.write_parquet(folder / "table" / f"{seed:03}.parquet", compression="lz4")


def from_disk(folder: Path, name: str, blocks: int) -> da.Array:
    first = np.load(folder / f"{name}-0.npy", mmap_mode="r")
    loads = [dask.delayed(np.load)(folder / f"{name}-{seed}.npy") for seed in range(blocks)]
    return da.concatenate([da.from_delayed(load, first.shape, first.dtype) for load in loads])


def memory() -> None:
    rows, columns, most = 50_000, 100, 120
    truth = np.random.default_rng(0).normal(size=columns) * 2 / columns**0.5
    title = f"Two workers of {WORKER_LIMIT / 1e6:.0f} MB each, reading blocks from disk"
    print_header(title, ["fit", "rows", "X / workers' memory", "s", "client, MB", "worst error"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "table").mkdir()
        with workers(2, WORKER_LIMIT) as client:
            client.gather(
                [client.submit(write_block, folder, s, rows, columns) for s in range(most)]
            )
        fits = [
            (clearfit.Ridge(), "y"),
            (clearfit.LassoCV(), "y"),
            (clearfit.LogisticRegression(), "label"),
        ]
        with workers(2, WORKER_LIMIT):
            for model, target in fits:
                # The first of these only loads the kernels.
                for blocks in (1, most // 4, most):
                    X, y = from_disk(folder, "X", blocks), from_disk(folder, target, blocks)
                    start = time.perf_counter()
                    with peak_megabytes() as peak:
                        error = np.abs(model.fit(X, y).coef_ - truth).max()
                    cells = [
                        f"{len(X):,}",
                        f"{X.nbytes / (2 * WORKER_LIMIT):.1f}×",
                        f"{time.perf_counter() - start:.1f}",
                        f"{peak[0]:.0f}",
                        f"{error:.4f}",
                    ]
                    if blocks > 1:
                        print_row([type(model).__name__, *cells])
        print_header(
            "`clearfit fit --model ridge --memory 1.2` on a Parquet folder",
            ["rows", "GB as float64", "s", "peak MB", "test RMSE (noise: 1)"],
        )
        for blocks in (most, most // 4):
            for extra in sorted((folder / "table").iterdir())[blocks:]:
                extra.unlink()
            words = [
                "--target",
                "y",
                "--model",
                "ridge",
                "--memory",
                "1.2",
                "--json",
                "--out",
                folder,
            ]
            seconds, peak, output = run([*CLEARFIT, "fit", folder / "table", *words], repeats=1)
            size, rmse = blocks * rows * columns * 8e-9, json.loads(output)["test"]["rmse"]
            print_row(
                [
                    f"{blocks * rows:,}",
                    f"{size:.1f}",
                    f"{seconds:.1f}",
                    f"{peak:.0f}",
                    f"{rmse:.3f}",
                ]
            )


def scaling() -> None:
    fits = {
        "Ridge": lambda X, y, label: clearfit.Ridge().fit(X, y),
        "LassoCV": lambda X, y, label: clearfit.LassoCV().fit(X, y),
        "LogisticRegression": lambda X, y, label: clearfit.LogisticRegression().fit(X, label),
    }
    print_header("One-thread workers", ["fit", "rows × columns", "one, s", "two, s", "ratio"])
    for rows, columns in ((125_000, 400), (500_000, 100)):
        seconds = {name: [] for name in fits}
        for count in (1, 2):
            with workers(count, 0):
                data = held_by_workers(8, rows, columns)
                for name, fit in fits.items():
                    seconds[name].append(best_time(partial(fit, *data), seconds=4)[0])
        for name, (one, two) in seconds.items():
            print_row(
                [name, f"{8 * rows:,} × {columns}", f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}×"]
            )


def peers() -> None:
    from dask_ml import linear_model

    def squared_error(model, X, y):
        return float(((X @ model.coef_ + model.intercept_ - y) ** 2).sum().compute())

    def penalised_log_loss(model, X, y):
        coef = model.coef_.ravel()
        scores = X @ coef + float(np.ravel(model.intercept_)[0])
        return float((da.logaddexp(0, scores) - y * scores).sum().compute()) + coef @ coef / 2

    print_header(
        "Beside dask-ml's fastest solver that comes within 1e-6 of the optimum",
        [
            "fit",
            "rows × columns",
            "clearfit, s",
            "dask-ml, s",
            "solver",
            "ratio",
            "its objective / ours − 1",
        ],
    )
    with workers(2):
        for blocks, rows, columns in ((8, 125_000, 50), (6, 500_000, 30)):
            X, numbers, label = held_by_workers(blocks, rows, columns)
            for name, y, objective, C in (
                ("LinearRegression", numbers, squared_error, 1e12),
                ("LogisticRegression", label, penalised_log_loss, 1.0),
            ):
                ours, model = best_time(partial(getattr(clearfit, name)().fit, X, y))
                best, results = objective(model, X, y), []
                # Its other solvers, the default ADMM among them, take many times as long.
                for solver in ("newton", "lbfgs"):
                    rival = getattr(linear_model, name)(solver=solver, C=C)
                    seconds, _ = best_time(partial(rival.fit, X, y), repeats=2)
                    excess = objective(rival, X, y) / best - 1
                    assert excess > -1e-8, "clearfit's objective is worse"
                    results.append((excess > 1e-6, seconds, solver, excess))
                _, seconds, solver, excess = min(results)
                print_row(
                    [
                        name,
                        f"{len(X):,} × {columns}",
                        f"{ours:.2f}",
                        f"{seconds:.2f}",
                        solver,
                        f"{seconds / ours:.1f}×",
                        f"{excess:.0e}",
                    ]
                )


def sorted_classes(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    world, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    X = rng.normal(size=(rows, 20)).astype(np.float32)
    scores = np.tanh(X @ world.normal(0, 0.5, (20, 30))) @ world.normal(size=(30, 4))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return X[y.argsort(kind="stable")], np.sort(y)


def _one_more_epoch(network, rows):
    return copy.deepcopy(network).partial_fit(*rows)


def averaged_weights(client: Client, network, X: np.ndarray, y: np.ndarray):
    """The rival scheme: each worker trains a copy on its half, and they meet after each epoch."""
    halves = np.split(np.random.default_rng(0).permutation(len(y)), 2)
    parts = client.scatter([(X[half], y[half]) for half in halves])
    network.partial_fit(X[halves[0][:2000]], y[halves[0][:2000]], classes=np.unique(y))
    for _ in range(network.max_iter):
        network, other = client.gather(
            [client.submit(_one_more_epoch, network, part, pure=False) for part in parts]
        )
        network.coefs_ = [(a + b) / 2 for a, b in zip(network.coefs_, other.coefs_, strict=True)]
        network.intercepts_ = [
            (a + b) / 2 for a, b in zip(network.intercepts_, other.intercepts_, strict=True)
        ]
    return [network]


def networks() -> None:
    (X, y), (X_test, y_test) = sorted_classes(1_000_000, 0), sorted_classes(200_000, 1)

    def network(seed: int = 0):
        return clearfit.MLPClassifier((128, 128), max_iter=6, random_state=seed)

    def side_by_side():
        with ThreadPoolExecutor(2) as threads:
            return list(threads.map(lambda seed: network(seed).fit(blocks, y), (0, 1)))

    print_header(
        "A network on 1,000,000 rows sorted by label, 6 epochs", ["scheme", "s", "test log loss"]
    )
    with workers(2) as client:
        blocks = da.from_array(X, (125_000, -1)).persist()
        for name, scheme in {
            "in memory": lambda: [network().fit(X, y)],
            "one network, passed from block to block": lambda: [network().fit(blocks, y)],
            "two such networks side by side, predictions averaged": side_by_side,
            "weights averaged after each epoch": lambda: averaged_weights(client, network(), X, y),
            "the same, for twice the epochs": lambda: averaged_weights(
                client, network().set_params(max_iter=12), X, y
            ),
        }.items():
            seconds, members = best_time(scheme, repeats=2)
            shares = np.mean([member.predict_proba(X_test) for member in members], axis=0)
            print_row([name, f"{seconds:.1f}", f"{log_loss(y_test, shares):.4f}"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (memory, scaling, peers, networks):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
