"""What every suite shares: timing on a noisy machine, and printing."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from threadpoolctl import threadpool_limits


def best_time(job: Callable[[], Any], repeats: int = 5, seconds: float = 1.5) -> tuple[float, Any]:
    """The shortest of several runs, and the job's result.

    Noise only ever adds time, so the minimum is the steadiest estimate. It also leaves out a
    first run's compilation. After two runs, repeating stops once `seconds` have been spent.
    """
    # The thread pools of the previous contestant spin for a moment after their last job.
    time.sleep(min(0.15, seconds / 2))
    times: list[float] = []
    while len(times) < 2 or (len(times) < repeats and sum(times[1:]) < seconds):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def best_peer_time(job: Callable[[], Any], repeats: int, seconds: float) -> float:
    """On one BLAS thread or on all, whichever suits the peer."""
    with threadpool_limits(1, user_api="blas"):
        alone = best_time(job, repeats, seconds)[0]
    return min(alone, best_time(job, repeats, seconds)[0])


def geometric_mean(ratios: Iterable[float]) -> float:
    return statistics.geometric_mean(ratios)


def print_header(title: str, columns: Sequence[str]) -> None:
    """Start a Markdown table, ready to paste into the docs."""
    print(f"\n### {title}\n")
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
