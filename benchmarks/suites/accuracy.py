"""Test error and CPU time of the default `clearfit.fit`, beside boosting and a sparse linear model.

    python -m benchmarks accuracy [FILTER] [--data FOLDER] [--cache FOLDER] [--only WHO]

The error is RMSE or log loss on a fifth of the rows, which no tool receives. Everything runs on
one thread. FILTER is a kind, or part of a table's name. With `--cache` the peers run once only;
`--only peers` just fills the cache, and `--only clearfit` leaves out the peers that are not in it.
"""

import argparse
import json
import os
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

import clearfit
from benchmarks.public_tables import Case, listings, load
from benchmarks.table_peers import PEERS
from benchmarks.timing import geometric_mean, print_header, print_row

# Below this every test row is right, and a ratio of log losses would swamp a geometric mean.
LEAST_LOG_LOSS = 0.01


class Result(NamedTuple):
    error: float
    seconds: float


class Line(NamedTuple):
    """One table's results. `chain` is the CPU time that no number of cores would shorten."""

    case: Case
    ours: Result
    chain: float
    peers: dict[str, Result]

    @property
    def behind(self) -> float:
        return max(self.over(peer) for peer in self.peers)

    def over(self, peer: str) -> float:
        least = LEAST_LOG_LOSS if self.case.listing.classifies else 0.0
        return max(self.ours.error, least) / max(self.peers[peer].error, least)


def run_clearfit(case: Case) -> tuple[Result, float]:
    """The whole of `fit`, and its longest serial chain.

    Of each set of the recipe's independent tasks, only the longest is in the chain. All else
    counts as serial, though the solvers and the reader have threads of their own.
    """
    from clearfit.evaluation import tasks

    spared, depth = 0.0, 0

    def timed_map(function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
        nonlocal spared, depth
        results, marks, depth = [], [time.process_time()], depth + 1
        for part in parts:
            results.append(function(part))
            marks.append(time.process_time())
        depth -= 1
        spared += 0.0 if depth else marks[-1] - marks[0] - np.diff(marks).max(initial=0.0)
        return results

    listing, start = case.listing, time.process_time()
    columns = {"categorical": listing.codes, "text": listing.text}
    with mock.patch.object(tasks, "map_parts", timed_map):
        frame = case.X.assign(**{listing.target: case.y})
        model = clearfit.fit(frame, listing.target, task=listing.task, **columns)
    seconds = time.process_time() - start
    if listing.classifies:
        outputs = model.predict_proba(case.X_test)[:, np.argsort(model.classes_)]
    else:
        outputs = model.predict(case.X_test)
    return Result(case.error(outputs), seconds), seconds - spared


def run_peer(peer: str, case: Case, cache: Path | None, may_run: bool = True) -> Result | None:
    path = cache and cache / f"{case.listing.name}.{peer}.json"
    if path and path.exists():
        return Result(*json.loads(path.read_text()))
    if not may_run:
        return None
    start = time.process_time()
    result = Result(case.error(PEERS[peer](case)), time.process_time() - start)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return result


def _work(case: Case) -> int:
    """Roughly in proportion to boosting's time."""
    classes = case.y.nunique() - 1 if case.listing.classifies else 1
    return (len(case.X) + 20_000) * (case.X.shape[1] + 500 * len(case.listing.text)) * classes


def _cell(result: Result | None) -> str:
    return f"{result.error:.4g} ({result.seconds:.1f})" if result else ""


def print_summary(lines: list[Line]) -> None:
    groups: dict[str, list[Line]] = {}
    for line in lines:
        groups.setdefault(line.case.listing.kind, []).append(line)
    groups["set aside"] = [line for line in lines if line.case.listing.is_set_aside]
    groups["all"] = lines
    columns = ["tables", "best peer", "worst table", "over 10% behind", *PEERS, "serial chain"]
    print_header("clearfit over each peer: error in geometric mean (CPU time)", ["kind", *columns])
    for name, group in groups.items():
        if not group:
            continue
        behind = [line.behind for line in group]
        cells = [len(group), f"{geometric_mean(behind):.3f}", f"{max(behind):.2f}"]
        cells += [sum(ratio > 1.1 for ratio in behind), *(_over(peer, group) for peer in PEERS)]
        chain = sum(line.chain for line in group) / sum(line.ours.seconds for line in group)
        print_row([name, *cells, f"{chain:.0%}"])


def _over(peer: str, lines: list[Line]) -> str:
    pairs = np.array([(line.ours, line.peers[peer]) for line in lines if peer in line.peers])
    if not len(pairs):
        return ""
    _, seconds = pairs.T
    note = f", {len(pairs)} tables" if len(pairs) < len(lines) else ""
    ratio = geometric_mean([line.over(peer) for line in lines if peer in line.peers])
    return f"{ratio:.3f} ({seconds[0].sum() / seconds[1].sum():.2f}{note})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="")
    parser.add_argument("--data", type=Path, default=Path("../shared/data/tables"))
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--only", choices=["peers", "clearfit"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["CLEARFIT_NUM_THREADS"] = "1"
    threadpool_limits(1)
    wanted = [t for t in listings(arguments.data) if arguments.filter in f"{t.kind} {t.name}"]
    cases = sorted((load(listing, arguments.data) for listing in wanted), key=_work)
    if arguments.only == "peers":
        for peer in PEERS:
            for case in cases:
                print_row([case.listing.name, peer, _cell(run_peer(peer, case, arguments.cache))])
        return

    # Load the compiled kernels and the modules before the clock runs.
    run_clearfit(cases[0])
    columns = ["table", "kind", "rows", "clearfit", *PEERS, "over the best peer"]
    print_header("Test error (CPU seconds); * marks the tables set aside", columns)
    lines = []
    for case in cases:
        found = {peer: run_peer(peer, case, arguments.cache, not arguments.only) for peer in PEERS}
        line = Line(case, *run_clearfit(case), {p: r for p, r in found.items() if r})
        lines += [line] if line.peers else []
        name = case.listing.name + "*" * case.listing.is_set_aside
        cells = [
            *map(_cell, [line.ours, *found.values()]),
            f"{line.behind:.3f}" if line.peers else "",
        ]
        print_row([name, case.listing.kind, f"{len(case.X):,}", *cells])
    print_summary(lines)


if __name__ == "__main__":
    main()
