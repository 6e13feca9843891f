"""Leaks: a few columns that give the target away, exactly or nearly."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from clearfit.diagnosis import sampling
from clearfit.diagnosis.records import Finding
from clearfit.diagnosis.remedies import Remedies
from clearfit.diagnosis.study import Study, listed

_SCREENED, _FEW, _FEWEST_ROWS, _MOST_TARGETS = 200, 3, 20, 5

# Shares of the target's variance left unexplained, by one column and by several. Below the first
# figure a leak is the likeliest cause. Up to the second, a true and precise law is as likely,
# unless the other columns also predict the target: real causes that a leak makes redundant.
_ONE_COLUMN, _SEVERAL_COLUMNS = (5e-4, 1.2e-2), (1e-5, 1.2e-3)

Leak = tuple[list[int], str]


def check_leakage(study: Study, remedies: Remedies) -> list[Finding]:
    if len(study.train) < _FEWEST_ROWS or len(study.varying) < 2:
        return []
    everything = study.names(study.varying)
    for columns, evidence in _class_leaks(study) if study.classifies else _number_leaks(study):
        names = study.names(columns)
        if len(names) < len(everything) and not set(names) <= set(remedies.kept):
            message = (
                f"{listed(names)} {'gives' if len(names) == 1 else 'give'} the target away: "
                f"{evidence}. Such a column is usually derived from the target, and will not be "
                "known when a prediction is needed."
            )
            return [
                Finding("leakage", message[0].upper() + message[1:], names, remedies.leak(names))
            ]
    return []


def _explains(unexplained: float) -> str:
    return "all" if unexplained < 5e-7 else f"{1 - unexplained:.{4 if unexplained < 1e-4 else 2}%}"


def _number_leaks(study: Study) -> Iterator[Leak]:
    for target in study.train.targets.T[:_MOST_TARGETS]:
        y = sampling.standardised(target[:, None])
        if not y.any():
            continue
        columns = study.most_related(y, min(_SCREENED, len(y) // 3))
        Z = sampling.standardised(sampling.dense(study.train.X, columns))
        joint = np.hstack([Z, y])
        correlation = joint.T @ joint / len(y)
        for chosen, left, of_what in [*_copies(Z, y, correlation), *_sums(correlation)]:
            certain, possible = _ONE_COLUMN if len(chosen) == 1 else _SEVERAL_COLUMNS
            names = study.names(columns[chosen])
            others = [at for at, j in enumerate(columns) if study.sources[j] not in names]
            if left < certain or (left < possible and _displaces(correlation, chosen, others, y)):
                subject = "alone it explains" if len(names) == 1 else "together they explain"
                yield list(columns[chosen]), f"{subject} {_explains(left)} of {of_what}"


def _copies(
    Z: np.ndarray, y: np.ndarray, correlation: np.ndarray
) -> Iterator[tuple[list[int], float, str]]:
    """Single columns that follow the target in a straight line, or at least in its order."""
    straight = 1 - correlation[-1, :-1] ** 2
    best = np.argsort(straight)[:5]
    ranks = sampling.standardised(rankdata(np.hstack([Z[:, best], y]), axis=0))
    ordered = 1 - (ranks[:, :-1].T @ ranks[:, -1] / len(y)) ** 2
    # One outlier shared with the target explains nearly all its variance, but not its order.
    likely = (straight[best] < _ONE_COLUMN[1]) & (ordered < 0.5)
    if likely.any():
        yield list(best[likely]), straight[best[likely]].max(), "the target's variance"
    yield [best[ordered.argmin()]], ordered.min(), "the target's order"


def _unexplained(correlation: np.ndarray, chosen: list[int]) -> float:
    """The share of the last variable's variance that the chosen ones leave unexplained."""
    among = correlation[np.ix_(chosen, chosen)] + 1e-12 * np.eye(len(chosen))
    with_target = correlation[chosen, -1]
    return max(float(1 - with_target @ np.linalg.solve(among, with_target)), 0.0)


def _sums(correlation: np.ndarray) -> Iterator[tuple[list[int], float, str]]:
    """The best two and three columns: add columns greedily, then take the weakest out again.

    The parts of a difference may each be unrelated to the target, so the first few picks
    alone would miss them.
    """
    left = correlation.copy()
    chosen: list[int] = []
    while len(chosen) < 24 and left[-1, -1] > 1e-11:
        variance = left.diagonal()[:-1]
        gains = np.where(variance > 1e-10, left[-1, :-1] ** 2 / np.maximum(variance, 1e-10), 0)
        if not gains.any():
            break
        best = int(gains.argmax())
        chosen.append(best)
        left -= np.outer(left[best], left[best]) / left[best, best]
    found = []
    while len(chosen) > 1 and (rest := _unexplained(correlation, chosen)) < _SEVERAL_COLUMNS[1]:
        if len(chosen) <= _FEW:
            found.append((list(chosen), rest, "the target's variance"))
        chosen = min(
            ([j for j in chosen if j != out] for out in chosen),
            key=lambda fewer: _unexplained(correlation, fewer),
        )
    return reversed(found)


def _displaces(
    correlation: np.ndarray, chosen: list[int], others: list[int], y: np.ndarray
) -> bool:
    """Whether the other columns predict the target too, yet add nothing to the chosen ones."""
    if not others:
        return False
    overfit = (len(y) - 1) / (len(y) - 1 - len(others))
    alone = _unexplained(correlation, others) * overfit
    added = _unexplained(correlation, [*chosen, *others]) * overfit
    if len(chosen) == 1:
        return alone < 0.88 - 3 * (2 * len(others)) ** 0.5 / len(y)
    return alone < 0.5 and added > 0.5 * _unexplained(correlation, chosen)


def _class_leaks(study: Study) -> Iterator[Leak]:
    targets = study.train.targets[:, study.train.targets.any(axis=0)]
    labels, counts = targets.argmax(axis=1), targets.sum(axis=0)
    guessing_mistakes = len(labels) - counts.max()
    if guessing_mistakes < _FEWEST_ROWS / 2:
        return
    columns = study.most_related(targets, _SCREENED)
    Z = sampling.standardised(sampling.dense(study.train.X, columns))
    centres = targets.T @ Z / counts[:, None]
    explained = counts @ centres**2 / len(labels)

    def leak(chosen: np.ndarray, mistakes: float) -> Iterator[Leak]:
        if mistakes <= 0.1 * guessing_mistakes:
            evidence = (
                f"the class can be read off in {1 - mistakes / len(labels):.1%} of rows, where "
                f"guessing gets {counts.max() / len(labels):.1%}"
            )
            yield list(columns[chosen]), evidence

    # A column that is nearly constant within each class is the label in other units. Columns that
    # merely separate the classes still vary within them, and explain less.
    copies = np.flatnonzero(explained > 0.988)
    if 0 < len(study.names(columns[copies])) <= max(_FEW, len(counts)):
        near = centres[:, copies]
        nearest = np.argmax(Z[:, copies] @ near.T - (near**2).sum(axis=1) / 2, axis=1)
        yield from leak(copies, np.sum(nearest != labels))
    for best in np.argsort(-explained)[:5]:
        source = study.sources[columns[best]]
        same = np.flatnonzero([study.sources[j] == source for j in columns])
        codes = sampling.fingerprints(Z[:, same])
        levels, level = np.unique(codes, return_inverse=True)
        # A score with many levels that separates the classes is no relabelling.
        if len(levels) <= min(2 * len(counts) + 1, len(labels) // 5):
            votes = np.zeros((len(levels), len(counts)))
            np.add.at(votes, (level, labels), 1)
            yield from leak(same, len(labels) - votes.max(axis=1).sum())
