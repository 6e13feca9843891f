"""Keeps BLAS on one thread while passes over the rows use the cores.

After each threaded call, BLAS's workers spin for tens of milliseconds. A small factorisation
between two passes would so take the second core from the next pass, and gain nothing itself.
Even a tiny triangular solve wakes them, and then waits for a core if others are still spinning.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from threadpoolctl import ThreadpoolController

Fit = TypeVar("Fit", bound=Callable[..., Any])

# Larger factorisations are worth BLAS's own threads.
_LARGEST_SIDE = 1500
_lock = threading.Lock()
_holders: list[Any] = []


@functools.cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def with_one_blas_thread(fit: Fit) -> Fit:
    """Decorates a function or a method whose first argument is X."""

    @functools.wraps(fit)
    def limited(*args: Any, **options: Any) -> Any:
        shapes = (getattr(value, "shape", None) for value in (*args[:2], options.get("X")))
        shape = next((shape for shape in shapes if isinstance(shape, tuple)), ())
        # A lazy collection does not know its number of rows.
        known = len(shape) == 2 and isinstance(shape[0], int)
        if known and min(shape) <= _LARGEST_SIDE:
            with one_blas_thread():
                return fit(*args, **options)
        return fit(*args, **options)

    return cast(Fit, limited)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    # The limit belongs to the whole process, so the last of several fits to end lifts it.
    with _lock:
        _holders.append(_holders[0] if _holders else _libraries().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()
