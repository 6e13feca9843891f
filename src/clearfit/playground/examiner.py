"""Findings that follow a run from a thread of their own, since trials take longer than a frame."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from clearfit.playground.history import BaseRun
from clearfit.playground.views import View

# While training plays, findings change no faster than they can be read, and are looked for during
# at most a fifth of the time.
PAUSE_SECONDS = 0.4
PAUSE_FACTOR = 4

R = TypeVar("R", bound=BaseRun)
_THREADS = ThreadPoolExecutor(2, thread_name_prefix="clearfit-findings")


class Examiner(Generic[R]):
    """`report` is the latest that `examine` has given, or None if there is none of this run."""

    def __init__(self, examine: Callable[[R], View]) -> None:
        self._examine = examine
        self._job: Future[View] | None = None
        self.forget()

    def forget(self) -> None:
        """Another run has taken this one's place."""
        if self._job:
            self._job.cancel()
        self._job = None
        self.report: View | None = None
        self._moment: tuple[object, ...] = (None, None, None)
        self._started = self._due = 0.0

    def follow(self, run: R, hurried: bool = False) -> bool:
        """Take what is ready and start what is due. Says whether the report is up to date."""
        now = time.monotonic()
        if self._job and self._job.done():
            self.report, self._job = self._job.result(), None
            self._due = now + max(PAUSE_SECONDS, PAUSE_FACTOR * (now - self._started))
        if self._job:
            return False
        checkpoint, *conditions = self._moment
        if checkpoint is run.now and conditions == [run.settings, run.diverged]:
            return True
        if not hurried or now >= self._due:
            self._moment, self._started = (run.now, run.settings, run.diverged), now
            self._job = _THREADS.submit(self._examine, run.copy())
        return False
