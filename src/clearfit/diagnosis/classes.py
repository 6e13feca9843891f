"""Faults that only a classifier can have: a neglected rare class, and separation."""

import numpy as np

from clearfit.diagnosis.display import figure, listed
from clearfit.diagnosis.matrices import Matrix
from clearfit.diagnosis.study import Sample, Study
from clearfit.diagnosis.trials import Symptom
from clearfit.evaluation.targets import Targets
from clearfit.solvers.design import LocalDesign
from clearfit.solvers.glm.separation import Separation, find_separation

BALANCED_ERROR = "balanced error rate"

_TIMES_RARER, _GOOD_RECALL, _ROWS_FOR_RECALL = 7.5, 0.8, 10
# C = 10,000 and beyond is a common way to say "no penalty".
_NO_PENALTY = 1e-4


def balanced_mistakes(targets: Targets, picked: np.ndarray) -> np.ndarray:
    """Each row's part of the balanced error rate: the mean, over classes, of the share missed."""
    weights, codes = targets.relative_weights, np.unique(targets.y, return_inverse=True)[1]
    shares = np.bincount(codes, weights) / len(targets)
    return (picked != targets.y) * weights / np.maximum(shares[codes], 1e-300) / len(shares)


def rows_for_recall(study: Study) -> Sample:
    """The test rows, if they have enough of the rarest class."""
    test = study.test
    enough = test is not None and np.sum(test.targets.y == study.rarest_class) >= _ROWS_FOR_RECALL
    return test if test and enough else study.train


def check_imbalance(study: Study) -> list[Symptom]:
    if not study.objective.classifies or study.traits.class_weighted:
        return []
    rarest, rows = study.rarest_class, rows_for_recall(study)
    share, commonest = study.class_shares[rarest], study.class_shares.max()
    recall = np.mean(rows.outputs[rows.targets.y == rarest].argmax(axis=1) == rarest)
    if commonest < _TIMES_RARER * share or recall >= _GOOD_RECALL:
        return []
    # Weights that the diagnosis was not given, or a moved threshold, may have evened things out.
    if study.train.targets.mean(study.train.outputs[:, rarest]) > 3 * share + 0.02:
        return []
    message = (
        f"Class '{study.classes[rarest]}' has {100 * share:.2g}% of the rows, and the model finds "
        f"{recall:.0%} of its {'test' if rows is study.test else 'training'} rows. Accuracy hides "
        f"this: always answering the commonest class would score {commonest:.1%}."
    )
    return [Symptom("imbalance", message)]


def check_separation(study: Study) -> list[Symptom]:
    traits = study.traits
    if not traits.may_separate or traits.penalty.strength > _NO_PENALTY:
        return []
    # Classes that overlap in a sample overlap in the whole, but not the other way round.
    separation = _separation(study.train.X, study.train.targets.y)
    if separation is not None and study.all_rows and len(study.train) < study.row_count:
        separation = _separation(*study.all_rows())
    if separation is None or traits.coef is None:
        return []
    columns = list(separation.columns) or study.varying.tolist()
    names = study.names(columns)
    rows = f"all {study.row_count:,} training rows" if separation.complete else "some training rows"
    ending = (
        "the search for a penalty stopped"
        if traits.tuned
        else "the solver stopped, and the probabilities are overconfident"
    )
    message = (
        f"The class of {rows} follows without error from {listed(names)}. Larger weights always "
        f"fit better, so theirs (up to {figure(np.abs(traits.coef[:, columns]).max())}) show only "
        f"where {ending}."
    )
    return [Symptom("separation", message, names)]


def _separation(X: Matrix, y: np.ndarray) -> Separation | None:
    present, codes = np.unique(y, return_inverse=True)
    return find_separation(LocalDesign(X, codes), len(present)) if len(present) > 1 else None
