"""Faults that only a classifier can have: a neglected rare class, and separation."""

import numpy as np

from clearfit.diagnosis import traits
from clearfit.diagnosis.display import figure
from clearfit.diagnosis.records import Finding
from clearfit.diagnosis.remedies import Remedies
from clearfit.diagnosis.scoring import Sample
from clearfit.diagnosis.study import Study, listed
from clearfit.solvers.design import LocalDesign
from clearfit.solvers.glm.separation import Separation, find_separation

_TIMES_RARER, _GOOD_RECALL = 7.5, 0.8
# C = 10,000 and beyond is a common way to say "no penalty".
_NO_PENALTY = 1e-4


def check_imbalance(study: Study, remedies: Remedies) -> list[Finding]:
    rarest = study.rarest
    if rarest is None or getattr(study.model, "class_weight", None) is not None:
        return []
    if rarest.commonest_share < _TIMES_RARER * rarest.share or rarest.recall >= _GOOD_RECALL:
        return []
    # Sample weights or a moved threshold may have evened things out already.
    if study.train.predicted.mean(axis=0).min() > 3 * rarest.share + 0.02:
        return []
    label = remedies.label(rarest.label)
    message = (
        f"Class '{label}' has {100 * rarest.share:.2g}% of the rows, and the model finds "
        f"{rarest.recall:.0%} of its {rarest.rows} rows. Accuracy hides this: always answering "
        f"the commonest class would score {rarest.commonest_share:.1%}."
    )
    return [Finding("imbalance", message, [], remedies.imbalance(label))]


def check_separation(study: Study, remedies: Remedies) -> list[Finding]:
    model = study.model
    # A penalty that validation chose is no accident, however weak.
    if not traits.is_a(model, "LogisticRegression") or traits.is_cross_validated(model):
        return []
    strength = traits.penalty(model)[0]
    if strength > _NO_PENALTY:
        return []
    if strength == 0 and traits.is_ours(model):
        separation = model.separation_
    else:
        # Classes that overlap in a sample overlap in the whole, but not the other way round.
        separation = _separation(study.train)
        if separation is not None and len(study.train) < study.n_rows:
            separation = _separation(study.all_rows())
    if separation is None:
        return []
    columns = list(separation.columns)
    names = study.names(columns) or study.names(study.varying)
    rows = f"all {study.n_rows:,} training rows" if separation.complete else "some training rows"
    message = (
        f"The class of {rows} follows without error from {listed(names)}. Larger weights always "
        f"fit better, so theirs (up to {figure(np.abs(model.coef_[:, columns]).max())}) show only "
        "where the solver stopped, and the probabilities are overconfident."
    )
    return [Finding("separation", message, names, remedies.separation())]


def _separation(rows: Sample) -> Separation | None:
    present, codes = np.unique(rows.targets.argmax(axis=1), return_inverse=True)
    return find_separation(LocalDesign(rows.X, codes), len(present)) if len(present) > 1 else None
