"""Train the models that tuning has chosen on all the rows, and add them up into one predictor."""

from dataclasses import dataclass

import numpy as np

from clearfit.evaluation.progress import Progress, part_of
from clearfit.evaluation.rows import Rows
from clearfit.learners.ensemble.binning import share_out
from clearfit.learners.ensemble.member import Member, draw, train_members
from clearfit.learners.ensemble.pilot import after_pilot
from clearfit.learners.ensemble.plans import Plan
from clearfit.learners.ensemble.shrinkage import GroupRidge
from clearfit.learners.ensemble.stack import stack_on
from clearfit.learners.linear.tuning import TunedLinear
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Problem

# The same on any number of cores, so that a seed gives one model.
NETWORKS = 8
_STAGE = "Training on all the rows"


@dataclass(frozen=True)
class Blend:
    """base + Σ share·(scores − base), over the ridge, the lasso and the kinds of network.

    The `plans` are in falling order of their `shares`, and `history` is the first one's.
    """

    ridge: GroupRidge
    ridge_share: float
    lasso: TunedLinear | None
    lasso_share: float
    plans: list[Plan]
    shares: np.ndarray
    history: dict[str, np.ndarray]

    def fit(self, problem: Problem, progress: Progress, networks: int = NETWORKS) -> Predictor:
        progress(_STAGE, 0.0)
        # Each kind gets a network before any gets a second.
        counts = 1 + share_out(
            max(0, networks - len(self.plans)), self.shares, np.full(len(self.plans), networks)
        )
        kinds = np.repeat(np.arange(len(counts)), counts)[:networks]
        plans, shares = [self.plans[kind] for kind in kinds], (self.shares / counts)[kinds]
        shares *= self.shares.sum() / shares.sum()
        boosted = float(shares @ [plan.boosted for plan in plans])
        stack = stack_on(problem, self.ridge.penalties(problem), boosted > 0)
        stack = after_pilot(stack, problem.seed)
        seeds = np.random.default_rng([problem.seed, networks])
        members = [Member(stack, plan, draw(seeds)) for plan in plans]
        train_members(members, _STAGE, part_of(progress, 0.1, 1.0))

        linear = [(self.ridge_share + boosted, stack.linear)]
        if self.lasso and self.lasso_share:
            linear.append((self.lasso_share, self.lasso.fit(problem)))
        return Predictor(
            np.sum([share * fit.coef for share, fit in linear], axis=0),
            stack.base + sum(share * (fit.intercept - stack.base) for share, fit in linear),
            self.history,
            [member.best.layers() for member in members],
            (shares * stack.unit).tolist(),
            stack.inputs,
            stack.linear.limits,
            *_range_of_scores(problem),
            means=problem.examples.blocks.means(),
            input_means=stack.input_means,
            converged=all(fit.converged for _, fit in linear),
        )


def _range_of_scores(problem: Problem) -> tuple[float, float]:
    """Networks can run wild on an odd mix of usual values, so numbers keep to the targets' range.

    Rows in time may leave it.
    """
    if problem.objective.classifies or problem.chronological:
        return -np.inf, np.inf
    ends = problem.store.sum(_ends, lambda one, other: np.maximum(one, other)) * [-1, 1]
    with np.errstate(divide="ignore"):
        lowest, highest = np.log(ends) if problem.objective.log_link else ends
    return float(lowest), float(highest)


def _ends(rows: Rows) -> np.ndarray:
    return np.array([-rows.y.min(), rows.y.max()], np.float64)
