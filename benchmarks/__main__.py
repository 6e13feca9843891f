"""Run the suites in `benchmarks/suites`, each in a process of its own."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

SUITES = sorted(path.stem for path in (Path(__file__).parent / "suites").glob("[a-z]*.py"))
# Where these are set, they hold the peers' BLAS back.
HANDICAPS = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suite", nargs="?", choices=SUITES, help="default: all of them")
parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on to the suite")
arguments = parser.parse_args()
environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
statuses = [
    subprocess.call(
        [sys.executable, "-m", f"benchmarks.suites.{suite}", *arguments.options], env=environment
    )
    for suite in ([arguments.suite] if arguments.suite else SUITES)
]
sys.exit(any(statuses))
