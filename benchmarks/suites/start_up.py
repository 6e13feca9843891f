"""New processes, and prediction, against scikit-learn. An argument picks `start` or `predict`."""

import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from sklearn import linear_model, neural_network
from sklearn.exceptions import ConvergenceWarning

import clearfit
from benchmarks.timing import best_time, print_header, print_row

THREE_FITS = """
import warnings
import numpy as np
from {linear} import Lasso, LogisticRegression
from {network} import MLPClassifier
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
X = rng.normal(size=(500, 10))
y = X[:, 0] - X[:, 1] + rng.normal(size=500) / 2
assert LogisticRegression().fit(X, y > 0).score(X, y > 0) > 0.85
assert Lasso(alpha=0.01).fit(X, y).score(X, y) > 0.85
assert MLPClassifier((32,), max_iter=100, random_state=0).fit(X, y > 0).score(X, y > 0) > 0.85
"""


def python(code, *arguments, **environment):
    command, start = [sys.executable, "-c", code, *arguments], time.perf_counter()
    subprocess.run(command, env=os.environ | environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def race_start_up():
    ours = THREE_FITS.format(linear="clearfit", network="clearfit")
    theirs = THREE_FITS.format(linear="sklearn.linear_model", network="sklearn.neural_network")
    with tempfile.TemporaryDirectory() as cache:
        first = python(ours, CLEARFIT_CACHE_DIR=cache)
        # In turn, so that a busy spell of the machine slows both.
        turns = [(python(ours, CLEARFIT_CACHE_DIR=cache), python(theirs)) for _ in range(7)]
    later, peer = np.min(turns, axis=0)
    help_time = best_time(lambda: python("from clearfit.cli.main import main; main()", "--help"))[0]
    print_header("Start-up", ["a new process", "seconds", "times scikit-learn's", "target"])
    print_row(["scikit-learn: import, logistic, lasso, small network", f"{peer:.2f}", "", ""])
    for name, seconds, target in [
        ("clearfit: the same", later, 1.6),
        ("clearfit: the very first run, which compiles", first, 15),
        ("`clearfit --help`", help_time, 0.3),
    ]:
        print_row([name, f"{seconds:.2f}", f"{seconds / peer:.2f}×", f"at most {target}×"])


def seconds_per_call(model, rows):
    calls = 1000 if len(rows) == 1 else 1
    return best_time(lambda: [model.predict_proba(rows) for _ in range(calls)])[0] / calls


def race_prediction():
    warnings.simplefilter("ignore", ConvergenceWarning)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300_000, 30))
    columns = ["model", "rows", "clearfit ms", "scikit-learn ms", "ratio", "largest difference"]
    print_header("predict_proba, 30 columns", columns)
    for classes in (2, 10):
        y = (X[:3000] @ rng.normal(size=(30, classes)) + rng.normal(size=(3000, classes))).argmax(1)
        for name, library, options in [
            ("LogisticRegression", linear_model, {}),
            ("MLPClassifier", neural_network, {"max_iter": 10}),
        ]:
            ours, theirs = (
                getattr(m, name)(**options).fit(X[:3000], y) for m in (clearfit, library)
            )
            # The same weights in both, so that the answers can be compared.
            for weights in ("coef_", "intercept_", "coefs_", "intercepts_"):
                if hasattr(ours, weights):
                    setattr(theirs, weights, getattr(ours, weights))
            for rows in (X[:1], X):
                mine, peer = seconds_per_call(ours, rows), seconds_per_call(theirs, rows)
                gap = np.abs(ours.predict_proba(rows) - theirs.predict_proba(rows)).max()
                assert gap < 1e-5
                times = (f"{mine * 1e3:.3g}", f"{peer * 1e3:.3g}", f"{peer / mine:.1f}×")
                print_row([f"{name}, {classes} classes", f"{len(rows):,}", *times, f"{gap:.0e}"])


if __name__ == "__main__":
    for part, race in {"start": race_start_up, "predict": race_prediction}.items():
        if part in sys.argv[1:] or not sys.argv[1:]:
            race()
