"""What diagnosis and the report add to a fit, on California housing and on a million rows.

Everything after training counts against them, scoring included: the diagnosis, the measurements
for the plots, and the page. `python -m benchmarks report million` runs only matching cases.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import clearfit
from benchmarks.timing import print_header, print_row

HOUSING = Path(__file__).resolve().parents[3] / "shared/data/tables/california_housing.csv.gz"
TARGET = "median_house_value"
REPEATS = 2


def stages(data: Path | pl.DataFrame, model: str) -> list[float]:
    """Seconds for reading and training; for scores, diagnosis and measurements; for the page."""
    marks = [time.perf_counter()]

    def note(stage: str, share: float) -> None:
        if stage.startswith("Scoring"):
            marks.append(time.perf_counter())

    fitted = clearfit.fit(data, TARGET, model=model, progress=note)
    marks.append(time.perf_counter())
    with tempfile.TemporaryDirectory() as folder:
        fitted.report(Path(folder, "report.html"))
        marks.append(time.perf_counter())
    leading = fitted.evidence_.importance.names[:5]
    assert {"median_income", "latitude"} <= set(leading), leading
    return np.diff(marks).tolist()


def stages_in_a_new_process() -> list[float]:
    script = "from benchmarks.suites.report import *; print(*stages(HOUSING, 'auto'))"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    return [float(seconds) for seconds in output.split()]


def a_million_houses() -> pl.DataFrame:
    """Rows drawn again and again, with a little noise so that none repeats another."""
    rows = pl.read_csv(HOUSING).sample(1_000_000, with_replacement=True, seed=0)
    noise = np.random.default_rng(0).normal(0, 0.01, (2, len(rows)))
    return rows.with_columns(pl.col("longitude") + noise[0], pl.col("latitude") + noise[1])


def main(wanted: str) -> None:
    if not HOUSING.exists():
        print(f"Skipped: {HOUSING.name} is not in ../shared/data/tables.")
        return
    cases = {
        "California housing, default": lambda: stages(HOUSING, "auto"),
        "the same in a new process": stages_in_a_new_process,
        "California housing, ridge": lambda: stages(HOUSING, "ridge"),
        "a million rows of it, ridge": lambda: stages(a_million_houses(), "ridge"),
    }
    columns = ["case", "fit, ms", "scores, diagnosis, plots, ms", "page, ms", "added ÷ fit"]
    print_header("Diagnosis and report", columns)
    for name, case in cases.items():
        if wanted in name:
            fit, measuring, page = np.min([case() for _ in range(REPEATS)], axis=0)
            times = [f"{1000 * seconds:,.0f}" for seconds in (fit, measuring, page)]
            print_row([name, *times, f"{(measuring + page) / fit:.2f}"])


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]))
