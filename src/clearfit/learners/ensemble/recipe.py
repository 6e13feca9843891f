"""The default model: a blend of linear models and networks, some of which build on a linear one.

1. The linear model is tuned, with a penalty of its own for each group of levels.
2. A few kinds of network are tried on the folds.
3. The held-out scores give each linear model and each kind a share.
4. The kinds that earned one are trained on all the rows, and added up by their shares.
"""

from dataclasses import dataclass, replace

import numpy as np

from clearfit.evaluation.progress import Progress, part_of
from clearfit.evaluation.rows import Rows
from clearfit.learners.choice import Choice
from clearfit.learners.ensemble.binning import share_out
from clearfit.learners.ensemble.blend import blend
from clearfit.learners.ensemble.member import Member, train_members
from clearfit.learners.ensemble.pilot import after_pilot
from clearfit.learners.ensemble.plans import Plan
from clearfit.learners.ensemble.shrinkage import carried, group_penalties
from clearfit.learners.ensemble.stack import stack_on
from clearfit.learners.ensemble.trials import Trials, draw
from clearfit.learners.linear.fitting import Sample, fit_linear
from clearfit.learners.linear.tuning import TunedLinear, tune_linear
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Problem, Trained
from clearfit.tables import Encoder

# The model that is saved has this many networks, whatever the number of cores. One that is only
# scored has half as many, at a cost of a few tenths of a percent in its error.
NETWORKS, _SCORED_NETWORKS = 8, 4
# The simpler model is kept unless the other gains a standard error, or this share of the loss.
_CLEAR_GAIN = 0.02
# The lasso's path is slow beyond this many products, and gains little on a tall table.
_MOST_LASSO_WORK, _TALL = 3_000_000, 5


@dataclass(frozen=True)
class Blend:
    """What tuning has settled. `l2` is for the features of `encoder`, and `penalty` for others."""

    encoder: Encoder
    l2: np.ndarray
    penalty: float
    ridge_share: float
    lasso: TunedLinear
    lasso_share: float
    plans: list[Plan]
    shares: np.ndarray

    def fit(self, problem: Problem, progress: Progress, networks: int = NETWORKS) -> Predictor:
        """base + Σ share·(scores − base) over the models, each fitted to all the rows."""
        stage, seeds = "Training on all the rows", np.random.default_rng([problem.seed, networks])
        progress(stage, 0.0)
        l2 = carried(self.l2, self.encoder, problem, self.penalty)
        rows = problem.pieces(), problem.store.count, problem.examples
        stack = after_pilot(stack_on(problem.objective, problem.encoder, *rows, l2), problem.seed)
        # Each kind gets a network before any gets a second.
        counts = (np.arange(len(self.plans)) < networks).astype(int)
        counts += share_out(networks - counts.sum(), self.shares, counts * networks)
        shares = self.shares * (counts > 0)
        shares = np.repeat(shares * self.shares.sum() / shares.sum() / counts.clip(1), counts)
        kinds = np.repeat(np.arange(len(counts)), counts)
        members = [Member(stack, self.plans[kind], draw(seeds)) for kind in kinds]
        train_members(members, stage, part_of(progress, 0.1, 1.0))

        boosted = shares @ [member.plan.boosted for member in members]
        linear = [(self.ridge_share + boosted, stack.linear)]
        if self.lasso_share:
            linear.append((self.lasso_share, self.lasso.fit(problem)))
        return Predictor(
            np.sum([share * fit.coef for share, fit in linear], axis=0),
            stack.base + sum(share * (fit.intercept - stack.base) for share, fit in linear),
            members[0].history,
            [member.best.layers() for member in members],
            (shares * stack.unit).tolist(),
            stack.inputs,
            stack.linear.limits,
            *_range_of_scores(problem),
            means=problem.examples.blocks.means(),
            input_means=stack.input_means,
        )

    def fit_ridge(self, problem: Problem, progress: Progress) -> Predictor:
        """The linear model alone."""
        progress("Training on all the rows", 0.0)
        l2 = carried(self.l2, self.encoder, problem, self.penalty)
        fit = fit_linear(problem.objective, Sample.of_pieces(problem.pieces()), l2)
        return replace(fit, means=problem.examples.blocks.means())


def train_default(problem: Problem, progress: Progress) -> Trained:
    """The blend, or a linear model where the networks add nothing to it."""
    return _train(problem, progress, with_linear=True)


def train_networks(problem: Problem, progress: Progress) -> Trained:
    return _train(problem, progress, with_linear=False)


def _train(problem: Problem, progress: Progress, with_linear: bool) -> Trained:
    objective = problem.objective
    ridge = tune_linear(problem, "ridge", part_of(progress, 0.0, 0.1))
    tuned = [ridge]
    if with_linear and not problem.quick and _lasso_may_pay(problem):
        tuned.append(tune_linear(problem, "lasso", part_of(progress, 0.1, 0.15)))
    # 5 folds up to 300 rows, 3 at 1,000, and 1 from 5,000: the networks' work stays about level.
    folds = min(len(ridge.validation), int(np.ceil(70 / len(problem.store.sample) ** 0.5)))
    l2 = group_penalties(problem, folds, ridge.penalty)
    trials = Trials(problem, folds, l2)
    kinds = trials.best_of_each_kind(part_of(progress, 0.2, 0.7))

    linear = [trials.linear_validation, *(each.validation[:folds] for each in tuned[1:])]
    linear = linear if with_linear else []
    held_out = [*linear, *(kind.validation for kind in kinds)]
    targets, base = problem.validated(held_out[0])[0], trials.base
    shares = blend(objective, targets, base, np.array([np.concatenate(each) for each in held_out]))
    validation = [
        base + np.tensordot(shares, np.array(scores) - base, 1)
        for scores in zip(*held_out, strict=True)
    ]
    ridge_share, lasso_share, *_ = *shares[: len(linear)], 0.0, 0.0
    order = [
        k for k in np.argsort(-shares[len(linear) :], kind="stable") if shares[len(linear) + k]
    ]
    plans, network_shares = [kinds[k].plan for k in order], shares[len(linear) :][order]
    chosen = Blend(
        problem.encoder,
        l2,
        ridge.penalty,
        ridge_share,
        tuned[-1],
        lasso_share,
        plans,
        network_shares,
    )

    def losses(scores: list[np.ndarray]) -> np.ndarray:
        return objective.row_losses(targets.y, problem.validated(scores[:folds])[1])

    def beats(scores: list[np.ndarray], simpler: list[np.ndarray]) -> bool:
        gains = losses(simpler) - losses(scores)
        clear = min(targets.standard_error(gains), _CLEAR_GAIN * targets.mean(losses(simpler)))
        return targets.mean(gains) > clear

    choice = _choice(chosen, len(problem.store.sample), with_linear)
    candidates = {each.choice.description: targets.mean(losses(each.validation)) for each in tuned}
    plain = min(tuned, key=lambda each: candidates[each.choice.description])
    candidates = candidates if with_linear else {}
    candidates[choice.description] = targets.mean(losses(validation))
    simpler = (plain.validation, trials.linear_validation)
    if not with_linear or (plans and all(beats(validation, scores) for scores in simpler)):
        networks = 1 if problem.quick else _SCORED_NETWORKS
        predictor = chosen.fit(problem, part_of(progress, 0.7, 1.0), networks)
        return Trained(predictor, replace(choice, candidates=candidates), validation, chosen.fit)
    if np.ptp(l2) and beats(trials.linear_validation, plain.validation):
        description = f"{ridge.choice.description}, with a penalty for each column of levels"
        candidates[description] = targets.mean(losses(trials.linear_validation))
        choice, validation = (
            replace(ridge.choice, description=description),
            trials.linear_validation,
        )
        fit = chosen.fit_ridge
    else:
        choice, validation, fit = plain.choice, plain.validation, plain.fit
    predictor = fit(problem, part_of(progress, 0.7, 1.0))
    model = "logistic" if objective.classifies else choice.model
    return Trained(predictor, replace(choice, model=model, candidates=candidates), validation, fit)


def _lasso_may_pay(problem: Problem) -> bool:
    blocks, scores = problem.examples.blocks, problem.objective.score_count
    is_cheap = len(blocks) * blocks.width * scores <= _MOST_LASSO_WORK
    return is_cheap or len(blocks) < _TALL * blocks.dense.shape[1]


def _range_of_scores(problem: Problem) -> tuple[float, float]:
    """Networks can run wild on an odd mix of usual values, so numbers keep to the targets' range.

    Rows in time may leave it.
    """
    if problem.objective.classifies or problem.chronological:
        return -np.inf, np.inf
    ends = problem.store.sum(_ends, np.maximum) * [-1, 1]
    with np.errstate(divide="ignore"):
        lowest, highest = np.log(ends) if problem.objective.log_link else ends
    return float(lowest), float(highest)


def _ends(rows: Rows) -> np.ndarray:
    return np.array([-rows.y.min(), rows.y.max()], np.float64)


def _choice(chosen: Blend, rows: int, with_linear: bool) -> Choice:
    linear = chosen.ridge_share + chosen.lasso_share
    settings = {"linear model": f"share {linear:.0%}"} if linear else {}
    for plan, share in zip(chosen.plans, chosen.shares, strict=True):
        units, epochs = "-".join(map(str, plan.hidden)), max(1.0, plan.length * plan.epochs(rows))
        settings[plan.name] = f"share {share:.0%}, {units} units, {epochs:.2g} epochs"
    parts = "a linear model and neural networks" if with_linear else "neural networks"
    return Choice("mlp", f"a blend of {parts}", settings)
