"""The default model: a blend of linear models and networks, some of which build on a linear one.

1. The linear model is tuned, with a penalty of its own for each group of levels.
2. A few kinds of network are tried on the folds.
3. The held-out scores give each linear model and each kind a share.
4. Crossed features are fitted to what that blend leaves, and get a share too.
5. All that earned one is trained on all the rows, and added up by the shares.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clearfit.evaluation.progress import Progress, part_of
from clearfit.evaluation.splits import Fold
from clearfit.evaluation.tasks import side_by_side
from clearfit.learners.choice import Choice
from clearfit.learners.ensemble.assembly import NETWORKS, Blend
from clearfit.learners.ensemble.crossing import fit_crosses
from clearfit.learners.ensemble.shrinkage import GroupRidge, group_penalties
from clearfit.learners.ensemble.stack import Stack
from clearfit.learners.ensemble.stacking import correction_share, stacking_shares
from clearfit.learners.ensemble.trials import Trials, Tried
from clearfit.learners.linear.tuning import TunedLinear, tune_linear
from clearfit.learners.predictor import Predictor, limits_of
from clearfit.learners.problem import Problem, Refit, Trained

# The simpler model is kept unless the other gains a standard error, or this much log-likelihood.
_CLEAR_GAIN = 4.0
# What choosing the networks' lengths on a fold gains there by chance, measured on linear data. The
# blend usually gets the benefit of that doubt, but not against a line that can be extrapolated.
_CHANCE_PER_FOLD = 0.5
# However sure, a gain below this share of the loss is not worth a model that is harder to read.
_LEAST_GAIN = 0.002
# The lasso's path is slow beyond this many products, and gains little on a tall table.
_MOST_LASSO_WORK, _TALL = 3_000_000, 5
# A line that fits loosely may bend just past the data, and one that fits closely is a law. So it is
# followed for another width of the range per this ratio of signal to noise: 0.1 at R² = 0.83.
_SIGNAL_PER_RANGE, _FARTHEST = 50.0, 1e12

# Held-out scores, one array for each fold.
Validation = list[np.ndarray]


class _Candidate(NamedTuple):
    choice: Choice
    validation: Validation
    fit: Refit


def train_default(problem: Problem, progress: Progress, with_linear: bool = True) -> Trained:
    """The blend, or a linear model where the networks add nothing to it."""
    tuned, lasso = tune_linear(problem, "ridge", part_of(progress, 0.0, 0.1)), None
    if with_linear and not problem.quick and _lasso_may_pay(problem):
        lasso = tune_linear(problem, "lasso", part_of(progress, 0.1, 0.15))
    # 5 folds up to 300 rows, 3 at 1,000, and 1 from 5,000: the networks' work stays about level.
    folds = min(len(tuned.validation), int(np.ceil(70 / len(problem.store.sample) ** 0.5)))
    l2 = group_penalties(problem, folds, tuned.penalty)
    ridge, trials = GroupRidge(problem.encoder, l2, tuned.penalty), Trials(problem, folds, l2)
    kinds = trials.best_of_each_kind(part_of(progress, 0.2, 0.7))
    blend, validation, on_folds = _blended(problem, trials, kinds, ridge, lasso, with_linear)
    if with_linear and blend.plans and not problem.quick:
        share, validation = _crossed(problem, trials.stacks, on_folds, validation)
        blend = replace(blend, cross_share=share)
    choice = replace(_describe(blend, problem), path=tuned.choice.path)
    chosen = blended = _Candidate(choice, validation, blend.fit)

    linear = [
        _Candidate(t.choice, t.validation, t.fit) for t in (tuned, lasso) if t and with_linear
    ]
    if linear:
        best = min(linear, key=lambda each: _mean_loss(problem, each.validation))
        if np.ptp(l2):
            description = f"{tuned.choice.description}, with a penalty for each column"
            choice = replace(tuned.choice, description=description)
            linear.append(_Candidate(choice, trials.linear_validation, ridge.fit))
            best = linear[-1] if _beats(problem, linear[-1].validation, best.validation) else best
        # The blend must not win merely for having seen more rows.
        rivals = [best.validation, *[trials.linear_validation] * tuned.is_sampled]
        reach = _reach(problem, best.validation, trials.base)
        luck = _CHANCE_PER_FOLD * min(1.0, reach)
        if not (blend.plans and all(_beats(problem, validation, rival, luck) for rival in rivals)):
            chosen = best._replace(fit=partial(_held_in_reach, best.fit, reach))
    progress = part_of(progress, 0.7, 1.0)
    if chosen is blended and problem.quick:
        predictor, model = on_folds[0], "mlp"
    elif chosen is blended:
        # A model that is only scored has half the networks, and a few thousandths more error.
        networks = NETWORKS if problem.final else NETWORKS // 2
        predictor, model = blend.fit(problem, progress, networks), "mlp"
    else:
        predictor = chosen.fit(problem, progress)
        model = "logistic" if problem.objective.classifies else chosen.choice.model
    candidates = {
        each.choice.description: _mean_loss(problem, each.validation[:folds])
        for each in (*linear, blended)
    }
    choice = replace(chosen.choice, model=model, candidates=candidates)
    return Trained(predictor, choice, chosen.validation, chosen.fit)


def train_networks(problem: Problem, progress: Progress) -> Trained:
    return train_default(problem, progress, with_linear=False)


def _lasso_may_pay(problem: Problem) -> bool:
    blocks, scores = problem.examples.blocks, problem.objective.score_count
    is_cheap = len(blocks) * blocks.width * scores <= _MOST_LASSO_WORK
    return is_cheap or len(blocks) < _TALL * blocks.dense.shape[1]


def _blended(
    problem: Problem,
    trials: Trials,
    kinds: list[Tried],
    ridge: GroupRidge,
    lasso: TunedLinear | None,
    with_linear: bool,
) -> tuple[Blend, Validation, list[Predictor]]:
    """With the blend of each fold's own models, in which the ridge stands in for the lasso."""
    held_out = [kind.validation for kind in kinds]
    held_out += [trials.linear_validation] if with_linear else []
    held_out += [lasso.validation[: len(held_out[0])]] if lasso else []
    leads = [np.array(scores) - trials.base for scores in zip(*held_out, strict=True)]
    targets = problem.validated(held_out[0])[0]
    shares = stacking_shares(problem.objective, targets, trials.base, np.concatenate(leads, axis=1))
    ridge_share, lasso_share = np.append(shares[len(kinds) :], [0.0, 0.0])[:2].tolist()
    order = [kind for kind in np.argsort(-shares[: len(kinds)], kind="stable") if shares[kind]]
    plans = [kinds[kind].plan for kind in order]
    history = kinds[order[0]].history if order else {}
    blend = Blend(ridge, ridge_share, lasso, lasso_share, plans, shares[order], history)
    on_folds = [
        blend.summed(stack, [kinds[kind].networks[fold] for kind in order], stack.linear)
        for fold, stack in enumerate(trials.stacks)
    ]
    return blend, [trials.base + np.tensordot(shares, lead, 1) for lead in leads], on_folds


def _crossed(
    problem: Problem, stacks: list[Stack], models: list[Predictor], validation: Validation
) -> tuple[float, Validation]:
    """The share of crosses on top of the folds' models, and the held-out scores with them."""

    def correction(stack: Stack, model: Predictor, fold: Fold) -> np.ndarray:
        scores = np.zeros((len(fold.validation), problem.objective.score_count))
        if crosses := fit_crosses(stack, stack.pieces[0](), model, problem.seed):
            crosses.add_to(scores[:, None], problem.examples.blocks.take(fold.validation))
        return scores

    each_fold = zip(stacks, models, problem.folds, strict=False)
    corrections = side_by_side([partial(correction, *each) for each in each_fold])
    joined = np.concatenate(validation), np.concatenate(corrections)
    share = correction_share(problem.objective, problem.validated(validation)[0], *joined)
    return share, [s + share * c for s, c in zip(validation, corrections, strict=True)]


def _reach(problem: Problem, validation: Validation, base: np.ndarray) -> float:
    """How far a linear model is followed past the training rows, in widths of their range."""
    guesses = [np.broadcast_to(base, scores.shape) for scores in validation]
    noise, total = _mean_loss(problem, validation), _mean_loss(problem, guesses)
    return max(0.0, total / noise - 1) / _SIGNAL_PER_RANGE if noise else np.inf


def _held_in_reach(fit: Refit, reach: float, problem: Problem, progress: Progress) -> Predictor:
    limits = limits_of(problem.examples.blocks)
    margins = np.outer([-1, 1], np.ptp(limits, axis=0)) * min(reach, _FARTHEST)
    return replace(fit(problem, progress), limits=limits + margins)


def _mean_loss(problem: Problem, validation: Validation) -> float:
    return problem.objective.mean_loss(*problem.validated(validation))


def _beats(
    problem: Problem, validation: Validation, simpler: Validation, luck: float = 0.0
) -> bool:
    """On the folds that both have, once this much log-likelihood is taken off for each."""
    folds = min(len(validation), len(simpler))
    (targets, outputs), (_, others) = (problem.validated(v[:folds]) for v in (validation, simpler))
    before = problem.objective.row_losses(targets.y, others)
    gains = before - problem.objective.row_losses(targets.y, outputs)
    per_nat = 1.0 if problem.objective.classifies else 2 * targets.mean(before)
    nat = per_nat / len(targets)
    clear = min(targets.standard_error(gains), _CLEAR_GAIN * nat) + luck * folds * nat
    return targets.mean(gains) > max(clear, _LEAST_GAIN * targets.mean(before))


def _describe(blend: Blend, problem: Problem) -> Choice:
    linear = blend.ridge_share + blend.lasso_share
    settings: dict[str, float | str] = {"linear model": f"share {linear:.0%}"} if linear else {}
    for plan, share in zip(blend.plans, blend.shares, strict=True):
        epochs = max(1.0, plan.length * plan.epochs(problem.store.count))
        units = "-".join(map(str, plan.hidden))
        settings[plan.name] = f"share {share:.0%}, {units} units, {epochs:.0f} epochs"
    boosts = any(plan.boosted for plan in blend.plans)
    has_linear = linear or blend.cross_share or boosts or not blend.plans
    parts = "a linear model and neural networks" if has_linear else "neural networks"
    return Choice("mlp", f"a blend of {parts}", settings)
