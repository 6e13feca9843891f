"""From a mixed CSV to a saved linear model and to predictions, beside pandas and scikit-learn.

Every job is a new process, timed from start to exit. Arguments choose the numbers of rows.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import print_header, print_row

SIZES, WARM_UP_ROWS = (100, 1_000_000), 150_000
DECIMALS, COUNTS, CATEGORIES = 30, 9, 10
CLEARFIT = [sys.executable, "-c", "import sys, clearfit.cli.main as m; sys.exit(m.main())"]

# The peer at its quickest: the threaded parser, the cheapest way to tune a ridge penalty, and no
# tuning at all for classes.
PEER_FIT = """
import json, sys
import joblib, numpy as np, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv(sys.argv[1], engine="pyarrow")
y = X.pop("y")
X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
numbers = X.select_dtypes("number").columns
columns = make_column_transformer(
    (make_pipeline(SimpleImputer(copy=False), StandardScaler(copy=False)), numbers),
    (OneHotEncoder(handle_unknown="ignore"), X.columns.difference(numbers)),
    sparse_threshold=0,
)
if y.dtype == bool:
    model = make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(X, y)
    scores = {"log_loss": log_loss(y_test, model.predict_proba(X_test))}
else:
    model = make_pipeline(columns, RidgeCV(alphas=np.logspace(-3, 4, 8))).fit(X, y)
    scores = {"rmse": root_mean_squared_error(y_test, model.predict(X_test))}
print(json.dumps({"test": scores}))
joblib.dump(model, sys.argv[2])
"""
PEER_PREDICT = """
import sys
import joblib, pandas as pd

model = joblib.load(sys.argv[1])
predictions = model.predict(pd.read_csv(sys.argv[2], engine="pyarrow"))
pd.DataFrame({"prediction": predictions}).to_csv(sys.argv[3], index=False)
"""


def make_table(rows: int, seed: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Fifty columns of decimals (a third with gaps), counts, words and a target; and its mean."""
    world, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    columns, mean = {}, np.zeros(rows)
    for index in range(DECIMALS):
        unit, values = 10.0 ** (index % 5), rng.normal(size=rows)
        gaps = rng.random(rows) < (0.02 if index % 3 == 0 else 0)
        mean += world.normal() * np.where(gaps, 0, values)
        cells = np.where(gaps, np.nan, (unit * values).round(3))
        columns[f"measure_{index}"] = pl.Series(cells, nan_to_null=True)
    for index in range(COUNTS):
        rate = 3.0 * 2**index
        counts = rng.poisson(rate, rows)
        mean += world.normal() * (counts - rate) / rate**0.5
        columns[f"count_{index}"] = pl.Series(counts)
    for index in range(CATEGORIES):
        levels = 2 + 2 * index
        codes = rng.integers(levels, size=rows)
        mean += world.normal(size=levels)[codes]
        columns[f"kind_{index}"] = pl.Series([f"type {k}" for k in range(levels)]).gather(codes)
    return pl.DataFrame({**columns, "y": (mean + rng.normal(size=rows)).round(3)}), mean


def write_table(path: str, rows: int) -> None:
    table, mean = make_table(rows, seed=0)
    table.write_csv(path)
    table.with_columns(pl.col("y") > 0).write_csv(f"{path}.classes.csv")
    np.save(f"{path}.npy", mean)


def run(command: list, repeats: int) -> tuple[float, float, str]:
    """The least seconds and the least peak megabytes of some runs, and the output."""
    results = []
    for _ in range(repeats):
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
            output = job.stdout.read().decode()
            _, status, usage = os.wait4(job.pid, 0)
        assert status == 0, command
        results.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    return *np.min(results, axis=0), output


def race(folder: Path, rows: int) -> None:
    data, peer_model, out = folder / "table.csv", folder / "peer.joblib", folder / "out.csv"
    # A child starts with its parent's peak memory, so this process must stay small.
    writer = f"from benchmarks.suites.tables import *; write_table({str(data)!r}, {rows})"
    run([sys.executable, "-c", writer], repeats=1)
    mean = np.load(f"{data}.npy")

    def predict(command: list, repeats: int) -> tuple[float, float, float]:
        seconds, memory, _ = run(command, repeats)
        errors = pl.read_csv(out)["prediction"].to_numpy() - mean
        return seconds, memory, float(np.sqrt(np.mean(errors**2)))

    def fit(command: list, repeats: int) -> tuple[float, float, float]:
        seconds, memory, output = run(command, repeats)
        scores = json.loads(output)["test"]
        return seconds, memory, scores.get("rmse") or scores["log_loss"]

    python, repeats = [sys.executable, "-c"], 3 if rows < 100_000 else 1
    options = ["--target", "y", "--model", "ridge", "--out", folder, "--json"]
    # A job that runs once must find its kernels compiled, which a part of the table sees to.
    for path in (data, f"{data}.classes.csv") if repeats == 1 else ():
        with open(path) as lines, open(folder / "start.csv", "w") as start:
            start.writelines(islice(lines, WARM_UP_ROWS))
        run([*CLEARFIT, "fit", start.name, *options], repeats=1)
    results = {
        "fit": (
            fit([*CLEARFIT, "fit", data, *options], repeats),
            fit([*python, PEER_FIT, data, peer_model], repeats),
        ),
        "predict": (
            predict([*CLEARFIT, "predict", folder, data, "--out", out], repeats),
            predict([*python, PEER_PREDICT, peer_model, data, out], repeats),
        ),
        "fit, two classes": (
            fit([*CLEARFIT, "fit", f"{data}.classes.csv", *options], repeats),
            fit([*python, PEER_FIT, f"{data}.classes.csv", peer_model], repeats),
        ),
    }
    for job, (ours, peer) in results.items():
        times = [f"{ours[0]:.2f}", f"{peer[0]:.2f}", f"{peer[0] / ours[0]:.1f}×"]
        memory = [f"{ours[1]:,.0f}", f"{peer[1]:,.0f}"]
        print_row([f"{job}, {rows:,} × 50", *times, *memory, f"{ours[2]:.3f} / {peer[2]:.3f}"])
    ours, peer = results["fit"]
    # Twenty test rows say too little to compare, and the two jobs hold out different ones.
    assert rows < 100_000 or ours[2] < 1.02 * peer[2], "clearfit's model is less accurate"


def main() -> None:
    # An installed package has its bytecode, as the peers do.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sizes = [int(word.replace(",", "")) for word in sys.argv[1:]] or SIZES
    columns = ["clearfit, s", "peer, s", "ratio", "clearfit, MB", "peer, MB", "error, ours / peer"]
    print_header("Table jobs beside pandas and scikit-learn", ["job", *columns])
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            race(Path(folder), rows)
    print("\nError: for fit, the test RMSE or log loss; for predict, the RMSE from the true mean.")


if __name__ == "__main__":
    main()
