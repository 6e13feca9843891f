"""The networks behind `model="mlp"`.

A pilot network finds the columns that matter. A few kinds of network are then trained on the
folds, which gives each kind a length and a share. The kinds that earned a share are trained again
on all the rows, and the model is the weighted mean of both rounds.
"""

import threading
from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np

from clearfit.evaluation.splits import Fold
from clearfit.kernels.threads import map_parts
from clearfit.learners.ensemble.blend import blend
from clearfit.learners.ensemble.inputs import learn_inputs, share_out, with_ramps
from clearfit.learners.ensemble.member import Lesson, Outcome, Run, relevance, train_member
from clearfit.learners.ensemble.plans import Budget, Plan, budget_for
from clearfit.learners.ensemble.predictor import Member, NetworkPredictor
from clearfit.learners.predictors import Choice, Trained
from clearfit.workflow.job import Progress, part_of, sample_positions

_SAMPLED_ROWS, _SAMPLED_CELLS = 10_000, 2_000_000
_PILOT_ROWS, _RELEVANCE_ROWS = 100_000, 512
_RAMPS, _RAMPS_PER_COLUMN = 160, 32
_BLENDED_CELLS = 100_000
# Within its kind, a network that has seen every row counts for this many that saw only a fold.
_REFIT_WEIGHT = 2.0


def train_network(
    X: np.ndarray, y: np.ndarray, class_count: int, folds: list[Fold], seed: int, progress: Progress
) -> Trained:
    """Fit to encoded training rows. The folds' validation rows make every choice.

    `y` holds numbers, or indices below `class_count`.
    """
    budget = budget_for(len(X))
    sample = X[sample_positions(len(X), min(_SAMPLED_ROWS, _SAMPLED_CELLS // X.shape[1]), seed)]
    predictor = NetworkPredictor(learn_inputs(sample), [], class_count)
    if not class_count:
        predictor = _with_target_range(predictor, y, folds)
    folds, seeds = folds[: budget.folds], np.random.default_rng(seed)
    targets = predictor.network_targets(y)
    lesson = Lesson(X, targets, class_count, predictor.inputs, np.ones(X.shape[1]))
    lesson = _after_pilot(lesson, budget, folds[0], sample, seed, part_of(progress, 0.0, 0.08))
    predictor.inputs = lesson.inputs

    runs = [Run(plan, *fold, _draw(seeds)) for plan in budget.plans for fold in folds]
    tried = _train_all(lesson, runs, "Trying kinds of network", part_of(progress, 0.08, 0.6))
    kinds = [tried[start : start + len(folds)] for start in range(0, len(tried), len(folds))]
    shares = _shares(lesson, kinds, folds)
    validation = [
        replace(predictor, networks=_on_fold(kinds, shares, index)).outputs(X[fold.validation])
        for index, fold in enumerate(folds)
    ]

    lengths = [float(np.mean([outcome.length for outcome in kind])) for kind in kinds]
    counts = share_out(budget.refits, shares, np.where(shares > 0, budget.refits, 0))
    winners, everything = np.repeat(np.arange(len(kinds)), counts), np.arange(len(X))
    runs = [Run(budget.plans[k], everything, None, _draw(seeds), lengths[k]) for k in winners]
    refits = _train_all(lesson, runs, "Training on all the rows", part_of(progress, 0.6, 1.0))
    # The leading kind comes first: its first network stands for all in reports and diagnoses.
    for k in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]:
        again = [refits[index] for index in np.flatnonzero(winners == k)]
        predictor.networks += _sharing(shares[k], kinds[k], again)
    choice = _choice(predictor, budget.plans, shares, lengths)
    return Trained(predictor, choice, validation, predictor)


def _draw(seeds: np.random.Generator) -> int:
    return int(seeds.integers(2**31))


def _with_target_range(
    predictor: NetworkPredictor, y: np.ndarray, folds: list[Fold]
) -> NetworkPredictor:
    """Networks can run wild on an odd mix of usual values, so predictions are held in a range.

    It is that of the targets, widened as far as the folds show that new rows go beyond old ones.
    """
    unit = float(np.abs(y).max()) or 1.0
    below = max(0.0, *(y[fit].min() - y[validation].min() for fit, validation in folds))
    above = max(0.0, *(y[validation].max() - y[fit].max() for fit, validation in folds))
    lowest = float(y.min() - 3 * below)
    return replace(
        predictor,
        target_centre=float(np.mean(y / unit)) * unit,
        target_scale=float(np.std(y / unit)) * unit or 1.0,
        lowest=max(lowest, 0.0) if y.min() >= 0 else lowest,
        highest=float(y.max() + 3 * above),
    )


def _after_pilot(
    lesson: Lesson, budget: Budget, fold: Fold, sample: np.ndarray, seed: int, progress: Progress
) -> Lesson:
    """The lesson with each column's relevance, and with ramps for the relevant ones."""
    fit = fold.fit[sample_positions(len(fold.fit), _PILOT_ROWS, seed)]
    run = Run(budget.pilot, fit, fold.validation, seed)
    (pilot,) = _train_all(lesson, [run], "Finding the columns that matter", progress)
    rows = sample[sample_positions(len(sample), _RELEVANCE_ROWS, seed)]
    found = relevance(pilot.network, lesson.inputs.transform(rows), seed)
    inputs = with_ramps(lesson.inputs, sample, found, _RAMPS_PER_COLUMN, _RAMPS)
    return replace(lesson, inputs=inputs, relevance=found)


def _train_all(lesson: Lesson, runs: list[Run], stage: str, progress: Progress) -> list[Outcome]:
    """Train side by side. Ctrl-C reaches only the caller's thread, which then stops the others."""
    caller, stopped, done = threading.current_thread(), threading.Event(), np.zeros(len(runs))

    def train(index: int) -> Outcome:
        def advance(share: float) -> None:
            done[index] += share
            if threading.current_thread() is caller:
                progress(stage, min(1.0, float(done.mean())))
            elif stopped.is_set():
                raise CancelledError

        return train_member(lesson, runs[index], advance)

    def train_or_stop(index: int) -> Outcome | None:
        try:
            return train(index)
        except CancelledError:
            return None
        except BaseException:
            stopped.set()
            raise

    progress(stage, 0.0)
    try:
        return [outcome for outcome in map_parts(train_or_stop, range(len(runs))) if outcome]
    finally:
        stopped.set()


def _shares(lesson: Lesson, kinds: list[list[Outcome]], folds: list[Fold]) -> np.ndarray:
    most = min(_SAMPLED_ROWS, _BLENDED_CELLS // max(1, lesson.class_count))
    checked = [
        lesson.data(lesson.inputs, rows[sample_positions(len(rows), most, 0)]) for _, rows in folds
    ]
    scores = [
        np.concatenate([o.network.scores(rows.X) for o, rows in zip(kind, checked, strict=True)])
        for kind in kinds
    ]
    targets = np.concatenate([rows.y for rows in checked])
    return blend(np.array(scores), targets, classifies=lesson.class_count > 0)


def _on_fold(kinds: list[list[Outcome]], shares: np.ndarray, fold: int) -> list[Member]:
    """The blend of the networks that have not seen this fold's validation rows."""
    return [replace(kinds[k][fold].network, share=shares[k]) for k in np.flatnonzero(shares)]


def _sharing(share: float, on_folds: list[Outcome], on_all: list[Outcome]) -> list[Member]:
    weights = np.repeat([1.0, _REFIT_WEIGHT], [len(on_folds), len(on_all)])
    return [
        replace(outcome.network, share=float(share * weight / weights.sum()))
        for outcome, weight in zip(on_folds + on_all, weights, strict=True)
    ]


def _choice(
    predictor: NetworkPredictor, plans: list[Plan], shares: np.ndarray, lengths: list[float]
) -> Choice:
    hidden = plans[0].hidden
    description = (
        f"the mean of {len(predictor.networks)} networks, "
        f"each with {len(hidden)} hidden layers of {hidden[0]} units"
    )
    settings = {
        plans[k].name: f"share {shares[k]:.0%}, {lengths[k] * plans[k].epochs:.3g} epochs"
        for k in np.flatnonzero(shares)
    }
    return Choice("mlp", description, settings)
