"""Groups of columns that carry the same information."""

import numpy as np
from scipy.linalg import solve_triangular

from clearfit.diagnosis.display import figure, listed
from clearfit.diagnosis.matrices import largest, relatedness, standardised
from clearfit.diagnosis.study import Columns, Study
from clearfit.diagnosis.trials import Symptom

_SCREENED, _MOST_CATEGORIES, _MOST_GROUPS = 300, 40, 5
# The variance inflation from which a weight is called unreliable: its error has tripled.
# A penalty steadies the weights. Nobody reads a network's, but near-copies split its importances.
_UNPENALISED_LIMIT, _PENALISED_LIMIT, _NETWORK_LIMIT = 10.0, 20.0, 100.0

# A redundant column, the earlier columns that reproduce it, and its variance inflation factor.
Dependence = tuple[int, list[int], float]


def check_collinearity(study: Study) -> list[Symptom]:
    traits, columns = study.traits, study.columns
    if not traits.interpreted:
        return []
    limit = _PENALISED_LIMIT if traits.penalty.strength or traits.tuned else _UNPENALISED_LIMIT
    numbers, block = _candidates(study)
    dependences = [
        (int(numbers[column]), numbers[partners].tolist(), inflation)
        for column, partners, inflation in _dependences(
            block, limit if traits.linear else _NETWORK_LIMIT
        )
        if not _is_due_to_classes(study, block[:, column], block[:, partners])
    ]
    symptoms = []
    for members, parts in _grouped(dependences + _implied_by_categories(columns))[:_MOST_GROUPS]:
        names, redundant = columns.named(members), columns.named({part[0] for part in parts})
        worst, _, inflation = max(parts, key=lambda part: part[2])
        share = "all" if inflation > 1e9 else f"{min(1 - 1 / inflation, 0.999):.1%}"
        message = (
            f"The same information is in {listed(names)}: "
            f"{'the others explain' if len(names) > 2 else 'one explains'} {share} of the variance "
            f"of {listed(columns.named([worst]))} (variance inflation "
            f"{'infinite' if inflation > 1e9 else figure(inflation)}). The fit can trade one for "
            "another, so a large weight there does not mean an important column."
        )
        symptoms.append(Symptom("collinearity", message, names, culprits=redundant))
    every = [name for symptom in symptoms for name in symptom.culprits]
    return [symptom._replace(all_culprits=every) for symptom in symptoms]


def _implied_by_categories(columns: Columns) -> list[Dependence]:
    """Columns that take one value for each level of a category, as a code does for a name."""
    values = np.nan_to_num(columns.values[:, :_SCREENED], nan=np.inf)
    varies = (values != values[0]).any(axis=0)
    found: dict[int, Dependence] = {}
    for category in np.flatnonzero(columns.many_levels[:_SCREENED])[:_MOST_CATEGORIES].tolist():
        _, first, level = np.unique(values[:, category], return_index=True, return_inverse=True)
        # With few rows to a level, any column might agree within the levels by chance.
        if category not in found and len(first) <= len(level) / 10:
            implied = np.flatnonzero(varies & (values[first][level] == values).all(axis=0))
            found |= {at: (at, [category], np.inf) for at in implied.tolist() if at != category}
    return list(found.values())


def _candidates(study: Study) -> tuple[np.ndarray, np.ndarray]:
    """The numbers to examine, standardised. Of too many, those most related to the target."""
    numbers, rows = np.flatnonzero(~study.columns.many_levels), len(study.train)
    block = standardised(study.columns.values[:, numbers])
    most = min(_SCREENED, rows - 10, rows * 2 // 3)
    chosen = np.sort(largest(relatedness(block, study.target_columns), most))
    numbers, block = numbers[chosen], block[:, chosen]
    # Two columns that are set in only a few rows coincide by chance.
    common = np.count_nonzero(block != np.median(block[:201], axis=0), axis=0) >= 5
    return numbers[common], block[:, common]


def _dependences(block: np.ndarray, limit: float) -> list[Dependence]:
    """Go through the columns in order, as a Cholesky factorisation does, skipping redundant ones.

    Dropping just the skipped columns therefore leaves nothing to find.
    """
    n, width = block.shape
    correlation = block.T @ block / n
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
    if not study.objective.classifies:
        return False
    classes = study.target_columns
    block = np.column_stack([partners, column])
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
