"""A fit's independent tasks. Each has its own seed, so the cores do not change the model."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from clearfit.kernels.threads import map_parts

T = TypeVar("T")


def side_by_side(tasks: Sequence[Callable[[], T]]) -> list[T]:
    return map_parts(lambda task: task(), tasks)
