"""What further threads gain: each fit's time on one thread over its time on more."""

import os
import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import clearfit
from benchmarks.timing import best_time, print_header, print_row
from clearfit.kernels.threads import thread_count


def table(n_rows, n_columns, n_classes=0, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), dtype)
    scores = X[:, : n_classes or 1] + rng.normal(size=(n_rows, n_classes or 1))
    return X, scores.argmax(axis=1) if n_classes else scores[:, 0]


def network(n_rows, sizes, batch):
    model = clearfit.MLPClassifier(sizes[1:-1], batch_size=batch, max_iter=2, random_state=0)
    return model, *table(n_rows, sizes[0], sizes[-1], np.float32)


FITS = {
    "ridge, 500,000 × 100": lambda: (clearfit.Ridge(), *table(500_000, 100)),
    "ridge, 30,000 × 1,500": lambda: (clearfit.Ridge(), *table(30_000, 1500)),
    "logistic, 30,000 × 1,500": lambda: (clearfit.LogisticRegression(), *table(30_000, 1500, 2)),
    "100-512-512-512-10, batch 1,024": partial(network, 10_240, (100, 512, 512, 512, 10), 1024),
    "63-200-200-200-4, batch 192": partial(network, 19_200, (63, 200, 200, 200, 4), 192),
    "600-300-100-12, batch 96": partial(network, 9600, (600, 300, 100, 12), 96),
    "600-300-100-12, batch 8": partial(network, 4000, (600, 300, 100, 12), 8),
}
# With more threads than panels of rows, a panel is shared out by units. These keep a batch in one
# panel, to show on few cores what that gains.
BY_UNITS = {
    "63-200-200-200-4, batch 64, by units": partial(network, 9600, (63, 200, 200, 200, 4), 64),
    "600-300-100-12, batch 48, by units": partial(network, 9600, (600, 300, 100, 12), 48),
}


def timed(job, threads):
    os.environ["CLEARFIT_NUM_THREADS"] = str(threads)
    with threadpool_limits(threads):
        return best_time(job)[0]


def print_gains(fits, counts):
    for name, make in fits.items():
        model, X, y = make()
        alone, *shared = (timed(partial(model.fit, X, y), count) for count in (1, *counts))
        print_row([name, f"{1e3 * alone:,.0f}", *(f"{alone / time:.2f}×" for time in shared)])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    most = thread_count()
    counts = sorted({most, *(2**power for power in range(1, most.bit_length()))})
    print_header("Threads", ["fit", "one thread, ms", *(f"gain from {count}" for count in counts)])
    print_gains(FITS, counts)
    with patch("clearfit.network.engine.lane_count", return_value=64):
        print_gains(BY_UNITS, counts)
