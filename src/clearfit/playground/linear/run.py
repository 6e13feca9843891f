"""One linear model learning one set of points."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from clearfit.diagnosis.records import Finding
from clearfit.errors import DivergenceError, InputError
from clearfit.maths.schedules import Textbook
from clearfit.playground import actions
from clearfit.playground.history import BaseRun, Checkpoint
from clearfit.playground.linear.descent import Descent, Descents
from clearfit.playground.linear.findings import LinearClinic
from clearfit.playground.linear.problem import Problem, problem_of
from clearfit.playground.settings import LinearSettings
from clearfit.trace.linear_step import StepTrace, trace_step

# Polynomials of high degree have huge weights at their minimum, but none beyond this.
LARGEST_WEIGHT = 1e15
# These decide what the losses are of, so they are part of the history and are rewound with it.
_RECORDED = {"moved", "descent"}
_SCRIPT_END = """print(dict(zip([*run.problem.names, "bias"], run.weights.tolist(), strict=True)))
"""


class LinearRun(BaseRun[LinearSettings, Descents]):
    """The linear view without its page. The keywords are the fields of `LinearSettings`."""

    updates_per_call = 150

    def __init__(self, **settings: Any) -> None:
        self._adopt(LinearSettings().changed(**settings))
        start = Descent.starting(np.zeros(self.problem.X.shape[1]))
        self.descents = Descents(start, start)
        super().__init__(self.settings)

    @property
    def descent(self) -> Descent:
        """The one that the settings follow."""
        return getattr(self.descents, self.settings.descent)

    @property
    def weights(self) -> np.ndarray:
        """One for each of `problem.names`, and then the bias."""
        return self.descent.weights

    @property
    def schedule(self) -> Textbook:
        return Textbook(self.settings.c1, self.settings.c2, self.settings.a)

    @property
    def updates_per_epoch(self) -> int:
        return self.cut

    def scores(self) -> np.ndarray:
        return (self.problem.X @ self.weights)[:, None]

    def findings(self) -> list[Finding]:
        return LinearClinic(self).findings()

    def change(self, /, **settings: object) -> None:
        """Adjust the rate or the penalties, move points, or follow the other descent."""
        earlier = self.settings
        try:
            super().change(**settings)
            self._adopt(self.settings)
            if _RECORDED & self.settings.differences(earlier).keys():
                self._record(self._journal_with(actions.Change(settings={})), kept=False)
        except InputError:
            self._adopt(earlier)
            raise

    def set_weights(self, weights: Sequence[float]) -> None:
        """Start both descents afresh from these `weights`."""
        start = np.array(weights, np.float64)
        if start.shape != self.weights.shape or not np.abs(start).max() <= LARGEST_WEIGHT:
            raise InputError(f"The model takes {len(self.weights)} weights of ordinary size.")
        journal = self._journal_with(actions.Place(weights=start.tolist()))
        self.descents = Descents(*(Descent.starting(start, each.updates) for each in self.descents))
        self._record_edit(journal)

    def step(self) -> tuple[int, StepTrace]:
        """Make the next update of stochastic descent. Returns its point, and its working."""
        problem, (weights, updates, *_) = self.problem, self.descents.stochastic
        point, *later = self.descents.upcoming(problem)
        journal, rate = self._journal_with(actions.Step()), self.schedule.rate(float(updates))
        x, y, penalties = problem.X[point, :-1], problem.y[point], self.settings
        trace = trace_step(
            problem.kind, x, y, weights[:-1], weights[-1], rate, penalties.l1, penalties.l2
        )
        self.descents = self.descents.after(problem, self.schedule, [point])
        if self.schedule in (self.descents.stochastic.diverged_at, self.descent.diverged_at):
            raise self._divergence()
        self._record(journal, kept=not later)
        return point, trace

    def step_to_mistake(self) -> tuple[int, StepTrace]:
        """`step` until a point is on the wrong side of the boundary, or on it."""
        sides = 2 * self.points.targets[: self.cut] - 1
        # Two epochs' worth of updates visit every point, wherever they start.
        for _ in range(2 * self.cut):
            scores = self.problem.X[: self.cut] @ self.descents.stochastic.weights
            if not self.points.classes or (sides * scores > 0).all():
                break
            point, trace = self.step()
            if sides[point] * trace.score <= 0:
                return point, trace
        raise InputError("No training point is on the wrong side, so no mistake is left to make.")

    def script(self) -> str:
        arguments, metric = self.first_settings.model_dump(), self.scoring.metric
        return actions.script("LinearRun", arguments, self.journal, metric) + _SCRIPT_END

    def restarted(self, settings: LinearSettings) -> Self:
        return type(self)(**settings.model_dump())

    def _adopt(self, settings: LinearSettings) -> None:
        self.problem: Problem = problem_of(settings)
        self.settings, self.points = settings, self.problem.points
        self.cut, self.scoring = self.problem.cut, self.problem.scoring

    def _advance(self, epochs: int) -> None:
        for _ in range(epochs):
            points = self.descents.upcoming(self.problem)
            self.descents = self.descents.after(self.problem, self.schedule, points)
            if self.descent.diverged_at == self.schedule:
                raise DivergenceError

    def _snapshot(self) -> tuple[int, float, float, Descents]:
        train, test = (float(part.mean()) for part in np.split(self.losses(), [self.cut]))
        return self.descents.batch.updates, train, test, self.descents

    def _resume(self, checkpoint: Checkpoint[LinearSettings, Descents]) -> None:
        self._adopt(self.settings.changed(**checkpoint.settings.model_dump(include=_RECORDED)))
        self.descents = checkpoint.state
