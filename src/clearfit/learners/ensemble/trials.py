"""Try the kinds of network on the folds, at rising efforts for as long as that pays."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from clearfit.evaluation.progress import Progress, part_of
from clearfit.evaluation.splits import Fold
from clearfit.evaluation.tasks import side_by_side
from clearfit.learners.ensemble.member import Member, draw, train_members
from clearfit.learners.ensemble.pilot import after_pilot
from clearfit.learners.ensemble.plans import (
    FIRST_EFFORTS,
    FURTHER_EFFORTS,
    KINDS,
    MOST_EPOCHS,
    Plan,
)
from clearfit.learners.ensemble.stack import Stack, Stacked, stack_on
from clearfit.learners.problem import Problem
from clearfit.network.layers import Layers

_KINDS_THAT_GO_ON = 2
# A greater effort is kept only if it lowers the validation loss by this share.
_WORTHWHILE = 0.002
_STAGE = "Trying kinds of network"


class Tried(NamedTuple):
    """A plan with the length that was best for it, and its held-out scores and loss.

    There is one of the `networks` for each fold, and `history` is that of the first.
    """

    plan: Plan
    validation: list[np.ndarray]
    loss: float
    networks: list[Layers]
    history: dict[str, np.ndarray]


class Trials:
    """The first folds of a problem, ready for networks."""

    def __init__(self, problem: Problem, folds: int, l2: np.ndarray) -> None:
        self.problem = problem
        self._folds = side_by_side([partial(self._ready, f, l2) for f in problem.folds[:folds]])
        self.stacks = [stack for stack, _ in self._folds]
        self.base = np.mean([stack.base for stack in self.stacks], axis=0)
        self.linear_validation = [held_out.linear_scores for _, held_out in self._folds]

    def _ready(self, fold: Fold, l2: np.ndarray) -> tuple[Stack, Stacked]:
        """Nothing here sees the fold's validation rows, so their scores are honest."""
        problem = self.problem
        stack = after_pilot(stack_on(problem, l2, not problem.quick, fold.fit), problem.seed)
        return stack, stack.new_rows(problem.examples.take(fold.validation))

    def best_of_each_kind(self, progress: Progress) -> list[Tried]:
        if self.problem.quick:
            return self.run([KINDS[0]._replace(effort=FIRST_EFFORTS[0])], progress)
        plans = [kind._replace(effort=effort) for effort in FIRST_EFFORTS for kind in KINDS]
        tried = self.run(plans, part_of(progress, 0.0, 0.5))
        before, latest = tried[: len(KINDS)], tried[-len(KINDS) :]
        rows = len(self.problem.folds[0].fit)
        for step, (effort, needed) in enumerate(FURTHER_EFFORTS):
            pays = min(t.loss for t in latest) < (1 - needed) * min(t.loss for t in before)
            if not pays or KINDS[0]._replace(effort=effort).epochs(rows) > MOST_EPOCHS:
                break
            leaders = sorted(latest, key=lambda t: t.loss)[:_KINDS_THAT_GO_ON]
            plans = [leader.plan._replace(effort=effort, length=1.0) for leader in leaders]
            start = 0.5 + step / 4
            before, latest = latest, self.run(plans, part_of(progress, start, start + 0.25))
            tried += latest
        best: dict[str, Tried] = {}
        for each in tried:
            if each.loss < (1 - _WORTHWHILE) * best.setdefault(each.plan.name, each).loss:
                best[each.plan.name] = each
        return list(best.values())

    def run(self, plans: Sequence[Plan], progress: Progress) -> list[Tried]:
        seeds = np.random.default_rng(self.problem.seed)
        members = [
            [Member(stack, plan, draw(seeds), held_out) for stack, held_out in self._folds]
            for plan in plans
        ]
        train_members([member for on_folds in members for member in on_folds], _STAGE, progress)
        return side_by_side([partial(self._outcome, on_folds) for on_folds in members])

    def _outcome(self, members: list[Member]) -> Tried:
        scores = [m.scores(held_out) for m, (_, held_out) in zip(members, self._folds, strict=True)]
        plan = members[0].plan._replace(length=float(np.mean([m.length for m in members])))
        loss = self.problem.objective.mean_loss(*self.problem.validated(scores))
        return Tried(plan, scores, loss, [m.best.layers() for m in members], members[0].history)
