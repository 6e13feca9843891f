"""Spreads work over the cores, safely under concurrent callers and `fork`.

The caller always works too, and helpers only take what nobody has started. So when the cores are
busy with other things, a job runs at one thread's speed instead of waiting for a helper.
"""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")

_this_thread = threading.local()


@functools.cache
def _core_count() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    # Imported here, since a small job never asks.
    from joblib import cpu_count

    return cpu_count()


def thread_count() -> int:
    """How many threads a fit may use: one inside `map_parts`, which has the others busy.

    joblib and Dask set OMP_NUM_THREADS in their workers.
    """
    if getattr(_this_thread, "is_mapping", False):
        return 1
    for name in ("CLEARFIT_NUM_THREADS", "OMP_NUM_THREADS"):
        if (value := os.environ.get(name, "")).isdecimal():
            return max(1, min(int(value), _core_count()))
    return _core_count()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, _core_count() - 1), thread_name_prefix="clearfit")


if hasattr(os, "register_at_fork"):
    # A child process inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def start_helpers(count: int, work: Callable[[], object]) -> list[Future]:
    """Offer `work` to `count` other threads. Pass the result to `finish_helpers`."""
    # The pool refuses work while the interpreter shuts down; the caller then does it all.
    with contextlib.suppress(RuntimeError):
        return [_pool().submit(work) for _ in range(count)]
    return []


def finish_helpers(helpers: Sequence[Future]) -> None:
    """Withdraw the offers that no thread took up, and wait for the others."""
    started = [helper for helper in helpers if not helper.cancel()]
    # If one has failed, the others must still be done with the caller's arrays.
    for helper in started:
        helper.exception()
    for helper in started:
        helper.result()


def map_parts(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """`[function(part) for part in parts]`, side by side where `function` releases the GIL.

    Waking a thread takes some tens of microseconds, so give small jobs as one part. Cut the
    parts by the size of the data, not by the thread count, and every machine adds up alike.
    """
    if len(parts) < 2 or thread_count() < 2:
        return [function(part) for part in parts]
    results: list[Any] = [None] * len(parts)
    tickets = itertools.count()
    stopped = False

    def work() -> None:
        nonlocal stopped
        _this_thread.is_mapping = True
        try:
            while not stopped and (index := next(tickets)) < len(parts):
                results[index] = function(parts[index])
        except BaseException:
            stopped = True
            raise
        finally:
            _this_thread.is_mapping = False

    helpers = start_helpers(min(thread_count(), len(parts)) - 1, work)
    try:
        work()
    finally:
        finish_helpers(helpers)
    return results
