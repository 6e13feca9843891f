"""How the time and memory of each table feature grow with rows, levels, words and classes.

Ten times as many should take at most about ten times as much. Each line is measured in a new
process: from Python on a frame, with the imports done, and as a command on a CSV, from start to
exit. Memory from Python is what the call adds at its peak. Arguments pick lines by name.
"""

import ctypes
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import clearfit
from benchmarks.suites.tables import CLEARFIT, run
from benchmarks.timing import print_header, print_row

ROWS = (100, 100_000, 1_000_000)
LINEAR = {"model": "ridge"}
INSURED = {"weight": "weight", "exposure": "years"}


def numbers(rng, rows, count):
    values = rng.normal(size=(count, rows)).round(2)
    return {f"x{place}": column for place, column in enumerate(values)}


def category(rng, rows, levels, skew=1):
    """Each row's name and effect. With a skew, a few levels are common and most are rare."""
    codes = (levels * rng.random(rows) ** skew).astype(int)
    return "n" + pl.Series(codes).cast(pl.String), rng.normal(size=levels)[codes]


def stores(rng, rows, levels=None):
    (store, first), (item, second) = (
        category(rng, rows, levels or rows // 7, 2),
        category(rng, rows, 23),
    )
    x = numbers(rng, rows, 2)
    return {"store": store, "item": item, **x, "y": first + second + x["x0"] * (1 + x["x1"])}


def reviews(rng, rows, words=7, vocabulary=9000):
    letters = rng.integers(ord("a"), ord("z"), (vocabulary, 6), np.uint8)
    codes = (vocabulary ** rng.random((rows, words))).astype(int) - 1
    spelled = pl.Series(letters.view("S6")[:, 0].astype(str)).gather(codes.ravel())
    text = spelled.reshape(codes.shape).arr.join(" ")
    return {"review": text, "y": rng.normal(size=vocabulary)[codes].sum(axis=1)}


def products(rng, rows, classes=7):
    x, (shop, _) = numbers(rng, rows, 5), category(rng, rows, 9)
    scores = np.column_stack(list(x.values())) @ rng.normal(size=(5, classes))
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return {**x, "shop": shop, "y": "c" + pl.Series(labels).cast(pl.String)}


def policies(rng, rows):
    x, (region, effect) = numbers(rng, rows, 6), category(rng, rows, 17)
    sizes = {"years": rng.uniform(0.2, 2, rows).round(2), "weight": rng.integers(1, 5, rows)}
    claims = rng.poisson(sizes["years"] * np.exp(0.4 * (effect + x["x0"] - np.abs(x["x1"]))))
    return {**x, "region": region, **sizes, "y": claims}


def sales(rng, rows):
    days, (shop, effect) = np.sort(rng.uniform(0, 1300, rows)), category(rng, rows, 13)
    when = np.datetime64(datetime(2019, 3, 1), "ms") + (days * 1440).astype("timedelta64[m]")
    mean = 30 + days / 90 + 3 * np.sin(days / 58.1) + effect
    return {"when": when, "shop": shop, "y": rng.normal(mean).round(1)}


def genes(rng, rows, columns=20):
    x = numbers(rng, rows, columns)
    return {**x, "y": rng.normal(x["x0"] + x["x1"]).round(2)}


class Feature(NamedTuple):
    """A `job` on the tables that `make` gives, with the `options` of its fit."""

    job: str
    make: Callable[..., dict]
    options: dict = LINEAR
    from_file: bool = False


FEATURES = {
    "fit, a level to 7 rows": Feature("fit", stores),
    "fit, text": Feature("fit", reviews),
    "fit, 7 classes": Feature("fit", products),
    "fit, counts with weights": Feature("fit", policies, LINEAR | INSURED),
    "fit, in time": Feature("fit", sales),
    "fit, default model": Feature("fit", policies, INSURED),
    "predict, with drift found": Feature("predict", policies, LINEAR | INSURED),
    "explain": Feature("explain", stores),
    "evaluate": Feature("evaluate", products),
    "export, a level to 7 rows": Feature("export", stores),
    "effects": Feature("effects", policies, INSURED),
    "compare": Feature("compare", stores, {"models": "ridge,decision-tree"}),
}
# name: the feature, what grows, its smaller size, and the sizes that stay
GROWTH = {
    "levels": (Feature("fit", stores), "levels", 20_000, {"rows": 400_000}),
    "words in a cell": (Feature("fit", reviews), "words", 20, {"rows": 3000}),
    "distinct words": (Feature("fit", reviews), "vocabulary", 20_000, {"rows": 20_000}),
    "classes": (Feature("fit", products), "classes", 15, {"rows": 20_000}),
    "columns of a CSV": (Feature("fit", genes, from_file=True), "columns", 1200, {"rows": 150}),
    "default model, rows": (Feature("fit", policies, INSURED), "rows", 5000, {}),
    "default model, levels": (Feature("fit", stores, {}), "levels", 400, {"rows": 12_000}),
    "default model, classes": (Feature("fit", products, {}), "classes", 5, {"rows": 3000}),
    "default model, explain": (Feature("explain", stores, {}), "rows", 5000, {}),
}
# Rows to train on, where a job only needs some model to apply.
TRAINING_ROWS = 3000


def prepare(feature, sizes, folder):
    """Write the table, and the model if the job needs one."""
    table = pl.DataFrame(feature.make(np.random.default_rng(0), **sizes))
    if feature.job in ("predict", "explain", "evaluate", "export"):
        training = table if feature.job == "export" else table.head(TRAINING_ROWS)
        clearfit.fit(training, "y", out=folder, **feature.options)
    if feature.job == "predict":
        table = table.with_columns(pl.col("x0") * 100)
    table.write_parquet(folder / "table.parquet")
    table.write_csv(folder / "table.csv")


def call(feature, folder):
    """The job from Python, ready to be timed."""
    job, table = feature.job, pl.read_parquet(folder / "table.parquet")
    table = folder / "table.csv" if feature.from_file else table
    if job in ("fit", "effects", "compare"):
        return lambda: getattr(clearfit, job)(table, "y", **feature.options)
    model = clearfit.load(folder)
    return lambda: clearfit.to_onnx(model) if job == "export" else getattr(model, job)(table)


def command(feature, folder):
    table, out = folder / "table.csv", ["--out", folder / "out.csv"]
    flags = [f"--{name}={value}" for name, value in feature.options.items()]
    flags = [flag.replace("--models", "--model") for flag in flags]
    return {
        "fit": ["fit", table, "--target=y", *flags, "--out", folder],
        "effects": ["effects", table, "--target=y", *flags],
        "compare": ["compare", table, "--target=y", *flags],
        "predict": ["predict", folder, table, *out],
        "explain": ["predict", folder, table, "--explain=3", *out],
        "evaluate": ["evaluate", folder, table],
        "export": ["export", folder, "--onnx", folder / "model.onnx"],
    }[feature.job]


def plan(name):
    """The feature, and the sizes of its tables. The first only loads modules and kernels."""
    if name in FEATURES:
        return FEATURES[name], [{"rows": rows} for rows in (TRAINING_ROWS, *ROWS)]
    feature, what, size, others = GROWTH[name]
    return feature, [{"rows": 600}, *(others | {what: size * times} for times in (1, 10))]


def prepare_all(name, folder):
    feature, tables = plan(name)
    for place, sizes in enumerate(tables):
        (own := Path(folder, str(place))).mkdir()
        prepare(feature, sizes, own)


def time_all(name, folder):
    """Print the seconds and the megabytes of each call."""
    (feature, tables), results = plan(name), []
    for place in range(len(tables)):
        job = call(feature, Path(folder, str(place)))
        # Hand back the memory that is free, and have Linux forget the peak so far.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        held, start = peak_megabytes(), time.perf_counter()
        job()
        results.append((time.perf_counter() - start, peak_megabytes() - held))
    print(json.dumps(results[1:]))


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def in_child(function, name, folder):
    """A child starts with its parent's peak memory, so this process must stay small."""
    code = f"from benchmarks.suites.scaling import *; {function.__name__}({name!r}, {folder!r})"
    return run([sys.executable, "-W", "ignore", "-c", code], repeats=1)[2]


def measure(name):
    """A line of the table."""
    with tempfile.TemporaryDirectory() as folder:
        in_child(prepare_all, name, folder)
        results = np.array(json.loads(in_child(time_all, name, folder)))
        cells = [f"{seconds:.2f} ({memory:,.0f})" for seconds, memory in results]
        # Under this many megabytes, the allocator's moods are all that shows.
        growth = results[-1] / np.maximum(results[-2], [0, 10])
        cells.append(f"{growth[0]:.1f}× ({max(growth[1], 1):.1f}×)")
        for place in ("1", "3") if name in FEATURES else ():
            seconds, memory, _ = run([*CLEARFIT, *command(FEATURES[name], Path(folder, place))], 1)
            cells.append(f"{seconds:.2f} ({memory:,.0f})")
    return cells


def main(wanted):
    # An installed package has its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    features, axes = (
        [name for name in names if any(word in name for word in wanted)]
        for names in (FEATURES, GROWTH)
    )
    if features:
        sizes = [*(f"{rows:,} rows" for rows in ROWS), "growth", "command, 100", "1,000,000"]
        print_header("By rows: seconds (MB)", ["job", *sizes])
    for name in features:
        print_row([name, *measure(name)])
    if axes:
        print_header("Ten times as many: seconds (MB)", ["of", "from", "before", "after", "growth"])
    for name in axes:
        print_row([name, f"{GROWTH[name][2]:,}", *measure(name)])


if __name__ == "__main__":
    main(sys.argv[1:] or [""])
