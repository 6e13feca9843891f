"""Lasso and L1 logistic paths, and their cross-validation, against adelie.

Usage, on Linux: python -m benchmarks paths [FILTER] [--every-peer]

A side runs at the loosest tolerance that brings every penalty on the path within 1e-6 of its
optimal objective, but clearfit never looser than its default. Cross-validation runs at that
tolerance on the same five folds, and the validation losses must agree. clearfit's time includes
the fit to all rows, which adelie leaves out. `--every-peer` adds scikit-learn's `LassoCV`, which
takes far longer. celer's does not run beside this version of scikit-learn.

Columns come in Fortran order or CSC, as adelie wants. Its wheel asks for NumPy 1: install it with
`--no-deps`, beside IPython.
"""

import logging
import os
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold

import clearfit
from benchmarks.suites.least_squares import ACCURACY, SPARSE, dense, scattered
from benchmarks.suites.logistic import labelled
from benchmarks.timing import print_header, print_row
from clearfit.kernels.threads import thread_count

if not find_spec("adelie"):
    sys.exit("The paths suite needs adelie: pip install --no-deps adelie && pip install ipython")
# Importing adelie binds this thread to one core, which suits its own threads and no others.
ALL_CORES, THREADS = os.sched_getaffinity(0), thread_count()
import adelie  # noqa: E402

ADELIES_CORES = os.sched_getaffinity(0)
os.sched_setaffinity(0, ALL_CORES)

FOLDS = 5
# Each has a shape, and its weakest penalty as a share of its strongest.
LASSO = {
    "tiny": ((440, 10), 1e-3),
    "small": ((3_000, 45), 1e-3),
    "small and wide": ((200, 2_500), 1e-2),
    "tall": ((100_000, 100), 1e-3),
    "square": ((5_000, 3_000), 1e-2),
    "most columns in use": ((2_000, 1_000), 1e-3),
    "wide": ((430, 17_000), 1e-2),
    "sparse": (SPARSE, 1e-2),
}
LOGISTIC = {
    "tiny": ((440, 10), 1e-3),
    "small": ((3_000, 45), 1e-3),
    "small and wide": ((200, 2_500), 1e-2),
    "tall": ((170_000, 77), 1e-3),
    "square": ((5_000, 3_000), 1e-2),
    "wide": ((430, 17_000), 1e-2),
    "sparse": (SPARSE, 5e-2),
}


def timed(job: Callable[[], Any], least: int = 1) -> tuple[float, Any]:
    """The best of five runs, or of as many as take two seconds, but of no fewer than `least`."""
    times: list[float] = []
    time.sleep(0.1)
    while len(times) < least or (len(times) < 5 and sum(times) < 2):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def in_columns(X: Any) -> Any:
    return X.tocsc() if sparse.issparse(X) else np.asfortranarray(X)


class Clearfit:
    """`path` gives coefficients and intercepts, and `cv` the mean validation loss at each α."""

    name, loosest = "clearfit", 4

    def __init__(self, X: Any, y: np.ndarray, alphas: np.ndarray, is_lasso: bool) -> None:
        self.X, self.y, self.alphas, self.is_lasso = X, y, alphas, is_lasso

    def path(self, tol: float) -> tuple[np.ndarray, ...]:
        shared = {"alphas": self.alphas, "fit_intercept": True, "tol": tol}
        if self.is_lasso:
            return clearfit.lasso_path(self.X, self.y, **shared)[1::2]
        return clearfit.glm_path(self.X, self.y, "log_loss", **shared)[1:]

    def cv(self, tol: float) -> np.ndarray:
        if self.is_lasso:
            return clearfit.LassoCV(alphas=self.alphas, tol=tol).fit(self.X, self.y).cv_loss_
        Cs = FOLDS / ((FOLDS - 1) * len(self.y) * self.alphas)
        model = clearfit.LogisticRegressionCV(Cs=Cs, l1_ratios=[1], cv=KFold(FOLDS), tol=tol)
        return -model.fit(self.X, self.y).scores_.mean(axis=0)[0]


class Adelie(Clearfit):
    name, loosest, threads = "adelie", 7, THREADS

    def __init__(self, X: Any, y: np.ndarray, alphas: np.ndarray, is_lasso: bool) -> None:
        # It shuffles the rows by its seed, which this undoes, so that its folds are consecutive.
        back = np.random.RandomState(0).choice(len(y), len(y), replace=False).argsort()
        super().__init__(in_columns(X[back]), y[back].astype(float), alphas, is_lasso)

    def _arguments(self, tol: float) -> dict[str, Any]:
        wrap = adelie.matrix.sparse if sparse.issparse(self.X) else adelie.matrix.dense
        loss = adelie.glm.gaussian if self.is_lasso else adelie.glm.binomial
        given = {"X": wrap(self.X, n_threads=self.threads), "glm": loss(self.y)}
        options = {"early_exit": False, "progress_bar": False, "n_threads": self.threads}
        return given | options | {"tol": tol, "irls_tol": tol}

    def path(self, tol: float) -> tuple[np.ndarray, ...]:
        state = adelie.grpnet(lmda_path=self.alphas, **self._arguments(tol))
        return state.betas.toarray().T, state.intercepts

    def cv(self, tol: float) -> np.ndarray:
        grid = {"min_ratio": self.alphas[-1] / self.alphas[0], "lmda_path_size": len(self.alphas)}
        losses = adelie.cv_grpnet(n_folds=FOLDS, seed=0, **grid, **self._arguments(tol)).avg_losses
        return 2 * losses + (self.y**2).mean() if self.is_lasso else losses


class ScikitLearn(Clearfit):
    """Its path has no intercept, so it is only run to find the tolerance for `LassoCV`."""

    name, loosest = "scikit-learn", 3

    def path(self, tol: float) -> tuple[np.ndarray, ...]:
        model, fits = linear_model.Lasso(tol=tol, max_iter=10_000, warm_start=True), []
        for alpha in self.alphas:
            model.set_params(alpha=alpha).fit(self.X, self.y)
            fits.append((model.coef_.copy(), model.intercept_))
        return tuple(np.transpose(values) for values in zip(*fits, strict=True))

    def cv(self, tol: float) -> np.ndarray:
        model = linear_model.LassoCV(alphas=self.alphas, tol=tol, max_iter=10_000, n_jobs=-1)
        return model.fit(self.X, self.y).mse_path_.mean(axis=1)


def race(label: str, shape: tuple[int, ...], eps: float, is_lasso: bool) -> None:
    X, y = (dense if len(shape) == 2 else scattered)(*shape)
    X = in_columns(X)
    if is_lasso:
        alphas = clearfit.lasso_path(X, y, eps=eps, fit_intercept=True)[0]
    else:
        y = labelled(X, used=2000 if sparse.issparse(X) else 100)[1]
        alphas = np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, eps, 50)

    def objectives(coefs: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        scores, targets = X @ coefs + intercepts, y[:, None]
        losses = (
            (scores - targets) ** 2 / 2 if is_lasso else np.logaddexp(0, scores) - targets * scores
        )
        return losses.mean(axis=0) + alphas * np.abs(coefs).sum(axis=0)

    # The duality gap proves this to be within a millionth, and it is usually far closer.
    optimum = objectives(*Clearfit(X, y, alphas, is_lasso).path(1e-6))
    others = [ScikitLearn] * (is_lasso and "--every-peer" in sys.argv)
    times: dict[str, dict[str, float]] = {"path": {}, "cross-validation": {}}
    losses = []
    for kind in [Clearfit, Adelie, *others]:
        os.sched_setaffinity(0, ADELIES_CORES if kind is Adelie else ALL_CORES)
        side = kind(X, y, alphas, is_lasso)
        for tol in 10.0 ** -np.arange(side.loosest, 16):
            start = time.perf_counter()
            fitted = side.path(tol)
            seconds, excess = time.perf_counter() - start, objectives(*fitted) / optimum - 1
            assert excess.min() > -ACCURACY / 100, f"{side.name} found a better optimum"
            if excess.max() <= ACCURACY:
                break
        if kind is Clearfit or (kind is Adelie and seconds < 2):
            seconds = timed(partial(side.path, tol))[0]
        if isinstance(side, Adelie) and side.threads > 1:
            # It gets one thread or all, whichever is quicker.
            side.threads = 1
            alone = timed(partial(side.path, tol))[0]
            side.threads, seconds = 1 if alone < seconds else THREADS, min(alone, seconds)
        if kind not in others:
            times["path"][side.name] = seconds
        times["cross-validation"][side.name], loss = timed(
            partial(side.cv, tol), 1 + (kind is Clearfit)
        )
        losses.append(loss)
        np.testing.assert_allclose(loss, losses[0], rtol=0.01, err_msg=side.name)
    os.sched_setaffinity(0, ALL_CORES)
    for job, seconds_of in times.items():
        own = seconds_of.pop("clearfit")
        peer = min(seconds_of, key=seconds_of.__getitem__)
        cells = [f"{1e3 * value:,.{int(value < 0.1)}f}" for value in (seconds_of[peer], own)]
        size = "{:,} × {:,}".format(*X.shape)
        print_row([f"{label}, {job}", size, peer, *cells, f"{seconds_of[peer] / own:.1f}×"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    wanted = next((word for word in sys.argv[1:] if not word.startswith("--")), "")
    print_header("Paths", ["problem", "size", "fastest peer", "peer ms", "clearfit ms", "ratio"])
    for model, problems in {"lasso": LASSO, "L1 logistic": LOGISTIC}.items():
        for name, (shape, eps) in problems.items():
            if wanted.lower() in f"{model}, {name}".lower():
                race(f"{model}, {name}", shape, eps, model == "lasso")
