"""Chooses between one thread and a team, by timing both.

Whether a team pays depends on how far apart the cores are and on who else wants them, and both
change while a program runs. The choice never changes a result.
"""

import functools
from collections.abc import Hashable

_LONGEST_REST = 32


class Pace:
    """The latest time per row of one kind of work, alone and in a team."""

    def __init__(self) -> None:
        self._alone: float | None = None
        self._team: float | None = None
        self._rest = self._next_rest = 0

    @property
    def fastest(self) -> float:
        return min(time for time in (self._alone, self._team) if time is not None)

    def choose(self) -> tuple[bool, bool]:
        """Whether the next call should use a team, and whether it is a trial, best kept short."""
        if self._team is None or self._alone is None:
            return self._team is None, True
        if self._team < self._alone:
            return True, False
        is_trial = self._rest <= 0
        return is_trial, is_trial

    def record(self, in_team: bool, seconds_per_row: float) -> None:
        if not in_team:
            self._alone, self._rest = seconds_per_row, self._rest - 1
            return
        self._team = seconds_per_row
        if self._alone is None or seconds_per_row < self._alone:
            self._rest = self._next_rest = 0
        else:
            # One slow call may be a hiccup; after more, try ever less often.
            self._rest, self._next_rest = (
                self._next_rest,
                min(2 * self._next_rest + 1, _LONGEST_REST),
            )


@functools.lru_cache(maxsize=64)
def pace_of(work: Hashable) -> Pace:
    """Shared by all fits in this process that do the same work."""
    return Pace()
