"""Put the models of a comparison in order, and say which differences are within noise."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from clearfit.diagnosis.comparison import ModelScore
from clearfit.evaluation.objectives import Objective
from clearfit.workflow.compare.models import is_reference


class Outcome(NamedTuple):
    """One model on one fold's validation rows."""

    losses: np.ndarray
    accuracy: float | None
    seconds: float
    parameters: int


def within_noise(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> bool:
    """Whether two models' losses on the same rows, fold by fold, differ by under 2 standard errors.

    A few wild predictions widen the standard error so much that their model would tie with any
    other. So a lead also counts if it is there with the largest losses cut level.
    """
    cap = np.quantile(np.concatenate([*first, *second]), 0.99)
    pairs = list(zip(first, second, strict=True))
    whole = [a - b for a, b in pairs]
    cut = [np.minimum(a, cap) - np.minimum(b, cap) for a, b in pairs]
    lead = np.concatenate(whole).mean()
    # Two fits of nearly one model differ steadily, but by too little to matter.
    if abs(lead) <= 1e-3 * np.concatenate(first).mean():
        return True
    return all(
        np.sign(lead) * np.concatenate(differences).mean() <= 2 * _standard_error(differences)
        for differences in (whole, cut)
    )


def _standard_error(differences: list[np.ndarray]) -> float:
    """The standard error of the mean of some differences, given fold by fold.

    Folds share most of their training rows, so their spread understates it: Nadeau and Bengio's
    correction widens it. With so few folds that spread can also be small by luck, so it is never
    taken below the error that the rows themselves imply.
    """
    by_row, by_fold = np.concatenate(differences), np.array([d.mean() for d in differences])
    variance, k = by_row.var() / len(by_row), len(by_fold)
    if k > 1:
        variance = max(variance, by_fold.var(ddof=1) * (1 / k + 1 / (k - 1)))
    return float(variance**0.5)


def ranked(yardstick: Objective, outcomes: dict[str, list[Outcome]]) -> list[ModelScore]:
    losses = {name: [fold.losses for fold in folds] for name, folds in outcomes.items()}
    errors = {name: [yardstick.error(x.mean()) for x in losses[name]] for name in losses}
    order = sorted(outcomes, key=lambda name: np.mean(errors[name]))
    ties: dict[str, list[str]] = {name: [] for name in order}
    for rank, name in enumerate(order):
        for other in order[rank + 1 :]:
            if within_noise(losses[name], losses[other]):
                ties[name].append(other)
                ties[other].append(name)
    # A model can tie only because its errors are erratic. It still stands no higher than one that
    # has a lower error and is clearly behind the best.
    leaders = list(takewhile(lambda name: name in (order[0], *ties[order[0]]), order))
    for name in set(ties[order[0]]) - set(leaders):
        ties[name].remove(order[0])
    ties[order[0]] = leaders[1:]
    scores = []
    for name in order:
        _, accuracies, seconds, parameters = zip(*outcomes[name], strict=True)
        scores.append(
            ModelScore(
                name,
                mean=float(np.mean(errors[name])),
                spread=float(np.std(errors[name], ddof=len(seconds) > 1)),
                folds=errors[name],
                # The first fit also loads or compiles the model's code.
                seconds=float(np.median(seconds)),
                parameters=round(np.mean(parameters)),
                within_noise=name in leaders,
                reference=is_reference(name),
                accuracy=float(np.mean(accuracies)) if yardstick.classifies else None,
                tied_with=ties[name],
            )
        )
    return scores


def conclusions(scores: list[ModelScore]) -> list[str]:
    best, tied = scores[0], [score for score in scores if score.within_noise]
    if len(scores) == 1:
        notes = []
    elif any(score.name == "baseline" for score in tied):
        notes = ["No model beats the baseline by more than noise."]
    elif len(tied) == 1:
        notes = [f"{best.name} beats every other model by more than noise."]
    else:
        smallest = min(tied, key=lambda score: score.parameters)
        notes = [
            f"Within noise of {best.name}: {', '.join(best.tied_with)}. Of all these, "
            f"{smallest.name} has the fewest parameters."
        ]
    if any(score.reference for score in scores):
        notes.append("* For reference: `clearfit fit` offers no trees and no conjunctions.")
    if usable := next((score for score in scores if score.command), None):
        rank = "" if usable is best else ", the best that clearfit offers"
        notes.append(f"To fit {usable.name}{rank}: {usable.command}")
    return notes
