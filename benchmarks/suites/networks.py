"""MLP training against scikit-learn, PyTorch and JAX.

Arguments pick groups by name, in place of the usual ones; "all" picks every group.
"""

import itertools
import sys
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks.network_peers import PEERS, Problem, with_clearfit
from benchmarks.timing import best_time, geometric_mean, print_header, print_row
from clearfit.kernels.cpu import HAS_BFLOAT16

# Rows, layer sizes, batch, epochs.
STANDARD = [
    (500, (2, 8, 8, 2), 10, 100),
    (20_000, (20, 100, 2), 200, 10),
    (20_000, (54, 64, 64, 7), 32, 3),
    (20_000, (50, 256, 256, 256, 5), 256, 3),
    (10_000, (784, 256, 128, 10), 128, 3),
]
WIDE = [
    (19_200, (63, 200, 200, 200, 4), 192, 2),
    (9_600, (600, 300, 100, 12), 96, 2),
]
ODD = [
    (500, (3, 7, 9, 3), 10, 100),
    (20_000, (21, 90, 3), 200, 10),
    (20_000, (53, 67, 59, 7), 40, 3),
    (20_000, (47, 250, 261, 243, 5), 250, 3),
    (10_000, (777, 250, 123, 11), 125, 3),
]
GROUPS = {
    "relu": (STANDARD + WIDE, "relu"),
    "bfloat16": (STANDARD[3:] + WIDE, "relu"),
    "odd widths": (ODD, "relu"),
    "tanh": (STANDARD, "tanh"),
    "silu": (STANDARD, "silu"),
    "regression": ([(n, (*sizes[:-1], 1), *rest) for n, sizes, *rest in STANDARD], "relu"),
}
USUAL = ["relu", "bfloat16"] if HAS_BFLOAT16 else ["relu"]
HALVING = ("PyTorch", "JAX")
TEST_ROWS = 5000


def make_rows(count, sizes):
    """Standard normal columns, and targets from a random network with some noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((count, sizes[0]), np.float32)
    features = np.tanh(X @ rng.normal(size=(sizes[0], 16)) * (1.5 / np.sqrt(sizes[0])))
    scores = features @ rng.normal(size=(16, sizes[-1]))
    scores = scores / scores.std(axis=0) + rng.normal(scale=0.25, size=scores.shape)
    return X, scores[:, 0].astype(np.float32) if sizes[-1] == 1 else scores.argmax(axis=1)


def score(predict, X, y):
    """Accuracy, or R²."""
    if y.dtype.kind == "f":
        return 1 - np.mean((predict(X).ravel() - y) ** 2) / y.var()
    return np.mean(predict(X).argmax(axis=1) == y)


def training_flops(problem):
    """Forward, weight gradients, and deltas for all layers but the first."""
    products = [inputs * outputs for inputs, outputs in itertools.pairwise(problem.sizes)]
    return 2 * (3 * sum(products) - products[0]) * len(problem.X) * problem.epochs


def matrix_rate():
    """The float32 operations a second of NumPy's matrix product, on all cores."""
    square = np.random.default_rng(0).random((3000, 3000), np.float32)
    return 2 * 3000**3 / best_time(lambda: square @ square)[0]


def in_turns(jobs):
    """Each job's best time and result. The machine has slow spells, which all should meet alike."""
    rounds = [[job and best_time(job, repeats=5, seconds=0.2) for job in jobs] for _ in range(2)]
    return [runs[0] and min(runs, key=lambda run: run[0]) for runs in zip(*rounds, strict=True)]


def race(name, shapes, activation, peak):
    peers = [*PEERS, *(f"{peer}, bfloat16" for peer in HALVING if name == "bfloat16")]
    columns = ["rows × layers, batch, epochs", "clearfit ms", *peers, "ratio to fastest"]
    print_header(f"Networks: {name}", [*columns, "score (peers)", "share of matrix rate"])
    ratios = []
    for count, sizes, batch, epochs in shapes:
        X, y = make_rows(count + TEST_ROWS, sizes)
        problem = Problem(X[:count], y[:count], sizes, batch, epochs, activation)
        jobs = [with_clearfit(problem), *(peer(problem) for peer in PEERS.values())]
        if name == "bfloat16":
            # Each peer is counted at the faster of its two precisions.
            halved = problem._replace(bfloat16=True)
            jobs = [with_clearfit(halved), *jobs[1:], *(PEERS[peer](halved) for peer in HALVING)]
        (seconds, predict), *results = in_turns(jobs)
        scores = [score(result[1], X[count:], y[count:]) for result in results if result]
        ours = score(predict, X[count:], y[count:])
        ratios.append(min(result[0] for result in results if result) / seconds)
        print_row(
            [
                f"{count:,} × {'-'.join(map(str, sizes))}, {batch}, {epochs}",
                f"{seconds * 1e3:.1f}",
                *(f"{result[0] * 1e3:.0f}" if result else "–" for result in results),
                f"{ratios[-1]:.2f}×",
                f"{ours:.3f} ({min(scores):.3f}–{max(scores):.3f})",
                f"{training_flops(problem) / seconds / peak:.0%}",
            ]
        )
        # Seeds alone move these scores by a point or two.
        assert ours > min(scores) - 0.03, "clearfit's fit is less accurate than every peer's"
    print(f"\nGeometric mean: {geometric_mean(ratios):.2f}×")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    rate = matrix_rate()
    print(f"NumPy's float32 matrix product: {rate / 1e9:.0f} GFLOP/s")
    for group, (group_shapes, group_activation) in GROUPS.items():
        if any(word in group or word == "all" for word in sys.argv[1:] or USUAL):
            race(group, group_shapes, group_activation, rate)
