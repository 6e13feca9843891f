"""Groups of columns that carry the same information."""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from clearfit.diagnosis import sampling, traits
from clearfit.diagnosis.display import figure
from clearfit.diagnosis.records import Finding
from clearfit.diagnosis.remedies import Remedies
from clearfit.diagnosis.study import Study, listed

_SCREENED, _MOST_CATEGORIES, _MOST_GROUPS = 300, 40, 5
# The variance inflation from which a weight is called unreliable: its error has tripled.
# A penalty steadies the weights. Nobody reads a network's, but near-copies split its importances.
_UNPENALISED_LIMIT, _PENALISED_LIMIT, _NETWORK_LIMIT = 10.0, 20.0, 100.0

# A redundant column, the earlier columns that reproduce it, and its variance inflation factor.
Dependence = tuple[int, list[int], float]


def check_collinearity(study: Study, remedies: Remedies) -> list[Finding]:
    linear = traits.is_linear(study.model)
    if not linear and not remedies.reports_importances:
        return []
    limit = _PENALISED_LIMIT if traits.penalty(study.model)[0] else _UNPENALISED_LIMIT
    by_source: dict[Any, list[int]] = {}
    for column in study.varying.tolist():
        by_source.setdefault(study.sources[column], []).append(column)
    categories = [group for group in by_source.values() if _is_category(study, group)]
    numbers = [group[0] for group in by_source.values() if group not in categories]
    columns, block = _candidates(study, np.array(numbers, dtype=int))
    dependences = [
        (int(columns[column]), columns[partners].tolist(), inflation)
        for column, partners, inflation in _dependences(block, limit if linear else _NETWORK_LIMIT)
        if not _is_due_to_classes(study, block[:, column], block[:, partners])
    ]
    dependences += _implied_by_categories(study, categories, list(by_source.values()))
    findings = []
    for members, parts in _grouped(dependences)[:_MOST_GROUPS]:
        names, redundant = study.names(members), study.names(part[0] for part in parts)
        worst, _, inflation = max(parts, key=lambda part: part[2])
        share = "all" if inflation > 1e9 else f"{min(1 - 1 / inflation, 0.999):.1%}"
        message = (
            f"The same information is in {listed(names)}: "
            f"{'the others explain' if len(names) > 2 else 'one explains'} {share} of the variance "
            f"of {listed(study.names([worst]))} (variance inflation "
            f"{'infinite' if inflation > 1e9 else figure(inflation)}). The fit can trade one for "
            "another, so a large weight there does not mean an important column."
        )
        findings.append(Finding("collinearity", message, names, remedies.collinearity(redundant)))
    return findings


def _is_category(study: Study, group: list[int]) -> bool:
    """Whether a source is encoded as three or more levels, so that no one column stands for it."""
    return len(group) > 2 and bool(np.isin(sampling.dense(study.train.X, group[:1]), (0, 1)).all())


def _implied_by_categories(
    study: Study, categories: list[list[int]], groups: list[list[int]]
) -> list[Dependence]:
    """Sources that take one value for each level of a category, as a code does for a name."""
    if not categories:
        return []
    values = {
        group[0]: sampling.fingerprints(study.train.X[:, group]) for group in groups[:_SCREENED]
    }
    found: dict[int, Dependence] = {}
    for category in (group[0] for group in categories[:_MOST_CATEGORIES]):
        if category in found or category not in values:
            continue
        _, first, level = np.unique(values[category], return_index=True, return_inverse=True)
        # With few rows to a level, any column might agree within the levels by chance.
        if len(first) <= len(level) / 10:
            for column, value in values.items():
                if column != category and (value[first][level] == value).all():
                    found[column] = (column, [category], np.inf)
    return list(found.values())


def _candidates(study: Study, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns to examine, and their values. Of too many, those with the largest weights."""
    most = min(_SCREENED, len(study.train) - 10, len(study.train) * 2 // 3)
    if len(columns) > most and traits.is_linear(study.model):
        weights = np.abs(np.atleast_2d(study.model.coef_)).max(axis=0) * study.spread[1]
        columns = columns[np.argsort(-weights[columns], kind="stable")]
    columns = np.sort(columns[: max(most, 0)])
    block = sampling.dense(study.train.X, columns)
    # Two columns that are set in only a few rows coincide by chance.
    common = np.count_nonzero(block != np.median(block[:201], axis=0), axis=0) >= 5
    return columns[common], block[:, common]


def _dependences(block: np.ndarray, limit: float) -> list[Dependence]:
    """Go through the columns in order, as a Cholesky factorisation does, skipping redundant ones.

    Dropping just the skipped columns therefore leaves nothing to find.
    """
    n, width = block.shape
    Z = sampling.standardised(block)
    correlation = Z.T @ Z / n
    factor, found = np.zeros((width, width)), []
    kept: list[int] = []
    for column in range(width):
        lower = factor[: len(kept), : len(kept)]
        row = solve_triangular(lower, correlation[kept, column], lower=True, check_finite=False)
        left = max(1 - row @ row, 1e-15)
        # Many columns explain some of any other by chance.
        inflation = (n - 1 - len(kept)) / (n - 1) / left
        if inflation < limit:
            factor[len(kept), : len(kept) + 1] = [*row, np.sqrt(left)]
            kept.append(column)
            continue
        weights = np.abs(solve_triangular(lower.T, row, check_finite=False))
        least = min(max(0.75 * np.sqrt(left), 4 * np.sqrt(left / (n - len(kept))), 1e-5), 0.2)
        partners = [kept[at] for at in np.flatnonzero(weights >= min(least, weights.max()))]
        if not _is_one_hot(block[:, [column, *partners]]):
            found.append((column, partners, inflation))
    return found


def _is_due_to_classes(study: Study, column: np.ndarray, partners: np.ndarray) -> bool:
    """Columns that each separate the classes go together, yet each adds its own evidence."""
    if not study.classifies:
        return False
    classes = study.train.targets
    block = sampling.standardised(np.column_stack([partners, column]))
    within = block - classes @ (classes.T @ block / np.maximum(classes.sum(axis=0), 1)[:, None])
    others, own = within[:, :-1], within[:, -1]
    left = own - others @ np.linalg.lstsq(others, own)[0]
    return bool(left @ left > 0.3 * (own @ own))


def _is_one_hot(block: np.ndarray) -> bool:
    """The levels of one category always add up to 1, which misleads nobody."""
    high = block == block.max(axis=0)
    two_valued = np.all(high | (block == block.min(axis=0)))
    return bool(two_valued and np.mean(high.sum(axis=1) == 1) > 0.9)


def _grouped(dependences: list[Dependence]) -> list[tuple[set[int], list[Dependence]]]:
    """Merge the dependences that share a column; the tightest group comes first."""
    groups: list[tuple[set[int], list[Dependence]]] = []
    for dependence in dependences:
        members, parts = {dependence[0], *dependence[1]}, [dependence]
        for group in [group for group in groups if group[0] & members]:
            groups.remove(group)
            members, parts = members | group[0], parts + group[1]
        groups.append((members, parts))
    return sorted(groups, key=lambda group: -max(part[2] for part in group[1]))
