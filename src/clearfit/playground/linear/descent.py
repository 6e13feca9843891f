"""Batch and stochastic gradient descent, side by side on one problem."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from clearfit.maths.schedules import Textbook
from clearfit.playground.linear.problem import Problem

# The contours are drawn over the first two weights. For a straight line, the second is the bias.
SHOWN = slice(2)
# A loss that has grown past this has diverged. The built-in sets start at under 10.
BLOWN_UP = 1e6
# A path keeps this many of its first and of its latest updates, and thins out those between.
_ENDS = 200


class Descent(NamedTuple):
    """`path` holds the `SHOWN` weights. One that diverged stays put while the rate is the same."""

    weights: np.ndarray
    updates: int
    path: np.ndarray
    diverged_at: Textbook | None = None

    @classmethod
    def starting(cls, weights: np.ndarray, updates: int = 0) -> Self:
        return cls(weights, updates, weights[None, SHOWN].astype(np.float32))

    def after(self, problem: Problem, schedule: Textbook, batches: Sequence[slice]) -> "Descent":
        """With one more update for each batch of rows."""
        updates = self.updates + len(batches)
        if self.diverged_at == schedule:
            return self._replace(updates=updates)
        weights, visited = self.weights, []
        rates = schedule.rate(np.arange(float(self.updates), updates))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows, rate in zip(batches, rates, strict=True):
                weights = problem.updated(weights, rows, rate)
                visited.append(weights[SHOWN])
            objective = problem.objective(weights)
        if not (objective <= BLOWN_UP or objective <= problem.objective(self.weights)):
            return self._replace(updates=updates, diverged_at=schedule)
        path = np.vstack([self.path, visited], dtype=np.float32)
        if len(path) > 3 * _ENDS:
            path = np.vstack([path[:_ENDS], path[_ENDS:-_ENDS:2], path[-_ENDS:]])
        return Descent(weights, updates, path)


class Descents(NamedTuple):
    """Batch descent makes its one update as stochastic descent ends each epoch."""

    batch: Descent
    stochastic: Descent

    def upcoming(self, problem: Problem) -> list[int]:
        """The training points that this epoch has still to visit. Each epoch has its own order."""
        epoch, done = divmod(self.stochastic.updates, problem.cut)
        return np.random.default_rng(epoch).permutation(problem.cut)[done:].tolist()

    def after(self, problem: Problem, schedule: Textbook, points: Sequence[int]) -> "Descents":
        """With an update for each of the first few `upcoming` points."""
        rows = [slice(point, point + 1) for point in points]
        batch, stochastic = self.batch, self.stochastic.after(problem, schedule, rows)
        if stochastic.updates % problem.cut == 0:
            batch = batch.after(problem, schedule, [slice(problem.cut)])
        return Descents(batch, stochastic)
