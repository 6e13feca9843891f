"""The search for a penalty: walk a grid from strong to weak, widen it where need be, and choose.

The caller says how a penalty is judged. Ridge, the lasso, logistic regression and the table
learners differ in that alone.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from clearfit.kernels.threads import map_parts, thread_count
from clearfit.solvers.blas import one_blas_thread

Details = TypeVar("Details")
Result = TypeVar("Result")

# A grid is widened at most this often because its best value is at an end.
_MOST_WIDENINGS = 4
# ... and this often in all, which is enough for units that differ by thirty orders of magnitude.
_MOST_ROUNDS = 24
# A walk has levelled off once it gains less than this share of its loss and of its whole gain.
_LEVEL = 1e-3


class Trial(NamedTuple, Generic[Details]):
    """One penalty's validation loss and its standard error: numbers, or one for each target.

    `details` is whatever the caller wants back. `hides_signal` says that the penalty holds back
    something that the rows clearly show, so weaker ones are tried even if the loss is level.
    """

    loss: float | np.ndarray
    error: float | np.ndarray
    details: Details
    hides_signal: bool = False


@dataclass(frozen=True)
class Curve(Generic[Details]):
    """The penalties that were tried, from strong to weak, and their trials."""

    penalties: np.ndarray
    trials: list[Trial[Details]]

    @property
    def loss(self) -> np.ndarray:
        return np.array([trial.loss for trial in self.trials])

    @property
    def error(self) -> np.ndarray:
        return np.array([trial.error for trial in self.trials])

    @property
    def details(self) -> list[Details]:
        return [trial.details for trial in self.trials]


def search(
    evaluate: Callable[[np.ndarray], Iterable[Trial[Details]]],
    grid: np.ndarray,
    *,
    patience: int | None = None,
    weaker: int = 0,
    stronger: int = 0,
) -> Curve[Details]:
    """Try the penalties of a descending `grid`.

    ``evaluate(penalties)`` gives a trial for each of some descending penalties. It may be a
    generator: with `patience`, the walk ends once that many penalties in a row have gained nothing.

    While the least loss is at the weak end, the grid grows by `weaker` values there, spaced as its
    own, and likewise by `stronger` values at the other end. 0 keeps an end fixed.
    """
    trials: list[Trial[Details]] = []

    def walk(penalties: np.ndarray) -> bool:
        for trial in evaluate(penalties):
            trials.append(trial)
            if patience and not trial.hides_signal and _is_spent(trials, patience):
                return False
        return True

    goes_on, widenings = walk(grid), 0
    for _ in range(_MOST_ROUNDS if len(grid) > 1 and (weaker or stronger) else 0):
        curves = np.array([trial.loss for trial in trials]).reshape(len(trials), -1).T
        may_widen = widenings < _MOST_WIDENINGS
        hidden = bool(weaker) and goes_on and trials[-1].hides_signal
        down = may_widen and goes_on and any(_falls(loss, weaker) for loss in curves)
        up = may_widen and any(_falls(loss[::-1], stronger) for loss in curves)
        if not (hidden or down or up):
            break
        widenings += not hidden
        if hidden or down:
            more = grid[-1] * (grid[-1] / grid[-2]) ** np.arange(1, weaker + 1)
            grid, goes_on = np.append(grid, more), walk(more)
        if up:
            more = grid[0] * (grid[0] / grid[1]) ** np.arange(stronger, 0, -1)
            grid, trials[:0] = np.append(more, grid), evaluate(more)
    return Curve(grid[: len(trials)], trials)


def map_folds(function: Callable[[int], Result], count: int, in_threads: bool) -> list[Result]:
    """`function` of each fold's number; `in_threads` lets the folds run side by side.

    That shares out the work between passes too. Folds that would leave most threads idle run in
    turn instead, and share out their passes.
    """
    threads = thread_count()
    left = count % threads if 2 * (count % threads) <= threads else 0
    shared = count - left if in_threads and threads > 1 else 0
    with one_blas_thread() if shared else contextlib.nullcontext():
        results = map_parts(function, range(shared))
    return results + [function(fold) for fold in range(shared, count)]


def choose(
    penalties: np.ndarray,
    loss: np.ndarray,
    error: np.ndarray,
    rule: str = "best",
    tie: float = 0.0,
) -> int:
    """The position of the least loss or, for "1se", of the strongest penalty within its error.

    Of losses within the share `tie` of the least, the strongest penalty's is taken.
    """
    best = int(np.where(np.isnan(loss), np.inf, loss).argmin())
    margin = max(error[best] if rule == "1se" else 0.0, tie * abs(loss[best]) if tie else 0.0)
    if not margin > 0:
        return best
    return int(np.where(loss <= loss[best] + margin, penalties, -np.inf).argmax())


def mean_and_error(losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the last axis, the folds or the rows, and its standard error."""
    count = losses.shape[-1]
    return losses.mean(axis=-1), losses.std(axis=-1) / np.sqrt(max(count - 1, 1))


def _falls(loss: np.ndarray, stretch: int) -> bool:
    """Whether the last loss is the least, and the last `stretch` steps still gained something."""
    before = loss[-min(stretch + 1, len(loss))]
    last = abs(loss[-1])
    # Below a ten-billionth of where they began, losses differ by rounding alone.
    is_real = before - loss[-1] > 1e-6 * last and last > 1e-10 * abs(loss[0])
    return bool(loss[-1] <= loss.min() and is_real)


def _is_spent(trials: Sequence[Trial[Details]], patience: int) -> bool:
    """Whether the loss has passed its low point, or has fallen and then levelled off."""
    if len(trials) <= patience + 2:
        return False
    loss = np.array([np.sum(trial.loss) for trial in trials])
    recent_gain = loss[:-patience].min() - loss[-patience:].min()
    whole_gain = loss[0] - loss.min()
    return bool(recent_gain <= _LEVEL * min(whole_gain, abs(loss.min())) and loss[-1] != loss[0])
