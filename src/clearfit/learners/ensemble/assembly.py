"""Train the models that tuning has chosen on all the rows, and add them up into one predictor."""

from dataclasses import dataclass, replace

import numpy as np

from clearfit.evaluation.progress import Progress, part_of
from clearfit.evaluation.rows import Rows
from clearfit.learners.ensemble.binning import share_out
from clearfit.learners.ensemble.crossing import fit_crosses
from clearfit.learners.ensemble.member import Member, draw, train_members
from clearfit.learners.ensemble.pilot import after_pilot
from clearfit.learners.ensemble.plans import Plan
from clearfit.learners.ensemble.shrinkage import GroupRidge
from clearfit.learners.ensemble.stack import Stack, stack_on
from clearfit.learners.linear.tuning import TunedLinear
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Problem
from clearfit.network.layers import Layers

# The same on any number of cores, so that a seed gives one model.
NETWORKS = 8
_STAGE = "Training on all the rows"


@dataclass(frozen=True)
class Blend:
    """base + Σ share·(scores − base), over the ridge, the lasso and the kinds of network.

    The `plans` are in falling order of their `shares`, and `history` is the first one's. Crossed
    features are fitted to what all those leave, unless `cross_share` is None.
    """

    ridge: GroupRidge
    ridge_share: float
    lasso: TunedLinear | None
    lasso_share: float
    plans: list[Plan]
    shares: np.ndarray
    history: dict[str, np.ndarray]
    cross_share: float | None = None

    def fit(self, problem: Problem, progress: Progress, networks: int = NETWORKS) -> Predictor:
        progress(_STAGE, 0.0)
        # Each kind gets a network before any gets a second.
        counts = 1 + share_out(
            max(0, networks - len(self.plans)), self.shares, np.full(len(self.plans), networks)
        )
        kinds = np.repeat(np.arange(len(counts)), counts)[:networks]
        plans, shares = [self.plans[kind] for kind in kinds], (self.shares / counts)[kinds]
        shares *= self.shares.sum() / shares.sum()
        stack = stack_on(problem, self.ridge.penalties(problem), any(p.boosted for p in plans))
        stack = after_pilot(stack, problem.seed)
        seeds = np.random.default_rng([problem.seed, networks])
        members = [Member(stack, plan, draw(seeds)) for plan in plans]
        train_members(members, _STAGE, part_of(progress, 0.1, 0.9))

        lasso = self.lasso.fit(problem) if self.lasso and self.lasso_share else stack.linear
        blend = replace(self, plans=plans, shares=shares)
        model = blend.summed(stack, [member.best.layers() for member in members], lasso)
        if (share := self.cross_share) is not None:
            # Later rows, and those of new groups, are not drawn like the rows that were seen.
            repeats = not (problem.chronological or problem.grouped)
            crosses = fit_crosses(stack, problem.examples, model, problem.seed, share, repeats)
            model = replace(model, crosses=crosses)
        lowest, highest = _range_of_scores(problem)
        model = replace(model, lowest=lowest, highest=highest)
        return replace(model, means=problem.examples.blocks.means(), input_means=stack.input_means)

    def summed(self, stack: Stack, networks: list[Layers], lasso: Predictor) -> Predictor:
        """With one of these `networks` for each plan, and as yet no crosses."""
        boosted = float(self.shares @ [plan.boosted for plan in self.plans])
        linear = [(self.ridge_share + boosted, stack.linear), (self.lasso_share, lasso)]
        return Predictor(
            np.sum([share * fit.coef for share, fit in linear], axis=0),
            stack.base + sum(share * (fit.intercept - stack.base) for share, fit in linear),
            self.history,
            networks,
            (self.shares * stack.unit).tolist(),
            stack.inputs,
            stack.linear.limits,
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
