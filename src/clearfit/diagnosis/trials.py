"""Remedies that have been tried: carry out each piece of advice, and keep the one that helps most.

The work is bounded by a count of refits, never by a clock, so the findings are repeatable.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clearfit.diagnosis.noise import standard_errors_above
from clearfit.diagnosis.records import CODES, SERIOUS, Change, Finding, Name, Tried

# The most rows that a refit should learn from: enough to show a gain that is worth a finding.
TRIAL_ROWS = 2000
# With more inputs, a network's first layer alone would outweigh the fit that is being diagnosed.
WIDEST_NETWORK = 1000
# Two fits of one model, from different seeds, differ by about this share of their loss.
_NEGLIGIBLE = 0.02
_NO_REMEDY = "None was found that lowers the validation error."


class Symptom(NamedTuple):
    """A fault that a check has seen, before any remedy is known.

    `cause` tells apart the kinds of one code, and `culprits` are the columns to leave out.
    `all_culprits` has those of every symptom of this kind, which one refit can try together.
    """

    code: str
    message: str
    columns: Sequence[Name] = ()
    cause: str = ""
    culprits: Sequence[Name] = ()
    all_culprits: Sequence[Name] = ()


@dataclass
class Trials:
    """Refits of one model, judged on the same validation rows.

    `refit(change)` gives the loss of each row, or None if the change cannot be made; `{}` is the
    model as it stands. `error` turns a mean loss into the `metric`.
    """

    refit: Callable[[Change], np.ndarray | None]
    metric: str
    error: Callable[[float], float] = float
    most: int = 6
    _losses: dict[str, np.ndarray | None] = field(default_factory=dict, init=False)

    def losses(self, change: Change) -> np.ndarray | None:
        key = repr(change)
        if key not in self._losses and len(self._losses) < self.most:
            self._losses[key] = self.refit(change)
        return self._losses.get(key)


class Remedy(NamedTuple):
    """A piece of advice, and the `change` that carries it out.

    Advice with no change is about the data and not the fit, so there is nothing to try: it is
    given where no other remedy works. One that is `cosmetic` need only do no harm, and the
    first such is taken. `trials` are for a remedy that is judged by another error than the model's.
    """

    advice: str
    change: Change | None = None
    cosmetic: bool = False
    trials: Trials | None = None


Advisor = Callable[[Symptom], Iterable[Remedy]]


def treat(symptoms: Iterable[Symptom], advise: Advisor, trials: Trials) -> list[Finding]:
    """A finding for each symptom. Doubts about the scores lead, and then the greatest gains."""
    in_order = sorted(symptoms, key=lambda symptom: CODES.index(symptom.code))
    ranked = [_finding(symptom, list(advise(symptom)), trials) for symptom in in_order]
    ranked.sort(key=lambda pair: (pair[1].code not in SERIOUS, pair[0]))
    return [finding for _, finding in ranked]


def _finding(symptom: Symptom, remedies: list[Remedy], trials: Trials) -> tuple[float, Finding]:
    """With the remedy that leaves the smallest share of the error, and that share."""
    known = symptom.code, symptom.message, list(symptom.columns)
    working = []
    for remedy in remedies:
        if remedy.change and (tried := _tried(remedy.change, remedy, remedy.trials or trials)):
            left = 1.0 if remedy.cosmetic else tried.after / tried.before
            working.append((left, Finding(*known, remedy.advice, tried, remedy.change)))
            if remedy.cosmetic:
                break
    advice = next((remedy.advice for remedy in remedies if not remedy.change), _NO_REMEDY)
    return min(working, key=lambda pair: pair[0], default=(1.0, Finding(*known, advice)))


def _tried(change: Change, remedy: Remedy, trials: Trials) -> Tried | None:
    """The errors around a remedy, if it works: by more than one standard error, and noticeably."""
    before = trials.losses({})
    after = None if before is None else trials.losses(change)
    if before is None or after is None or not np.isfinite(after).all():
        return None
    if remedy.cosmetic:
        works = after.mean() <= (1 + _NEGLIGIBLE) * before.mean()
    else:
        works = after.mean() < (1 - _NEGLIGIBLE) * before.mean()
        works &= standard_errors_above(before, after, paired=True) > 1
    errors = trials.error(float(before.mean())), trials.error(float(after.mean()))
    return Tried(*errors, trials.metric, len(before)) if works else None
