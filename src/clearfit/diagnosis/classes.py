"""Faults that only a classifier can have: a neglected rare class, and separation."""


from clearfit.diagnosis.records import Finding
from clearfit.diagnosis.remedies import Remedies
from clearfit.diagnosis.study import Study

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
