"""Polars' threads do not survive a fork, so a child that called on them would wait for ever."""

import os
import re
from contextlib import suppress
from pathlib import Path

_POOL_THREAD = re.compile(r"polars-\d|async-executor|tokio")
_threads_started = _threads_lost = False


def require_threads() -> None:
    """Call before work that needs Polars' threads. Refuses in a child that has lost them."""
    global _threads_started
    if _threads_lost:
        raise RuntimeError(
            "clearfit cannot read a table in this process: it was forked from one that had used "
            "Polars, whose threads do not survive a fork. Start workers with the spawn start "
            'method: multiprocessing.get_context("spawn").Pool().'
        )
    _threads_started = True


def threads_are_lost() -> bool:
    return _threads_lost


def _before_fork() -> None:
    """The program may have used Polars itself. Linux, where forking is usual, names threads."""
    global _threads_started
    for name in () if _threads_started else Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            _threads_started |= bool(_POOL_THREAD.match(name.read_text()))


def _in_child() -> None:
    global _threads_lost
    _threads_lost = _threads_started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
