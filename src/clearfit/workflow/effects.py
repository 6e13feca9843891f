"""`clearfit.effects`: the table of an unpenalised fit to all rows, with errors and intervals."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, Unpack

import numpy as np
from scipy import sparse

import clearfit
from clearfit.diagnosis.display import printable
from clearfit.errors import InputError
from clearfit.evaluation.rows import Rows
from clearfit.solvers.summary import Summary
from clearfit.tables import Column
from clearfit.tables.columns.dates import DAY
from clearfit.tables.encode.learn import is_identifier
from clearfit.tables.encode.summary import summarise
from clearfit.tables.limits import require_within
from clearfit.workflow.job import Job
from clearfit.workflow.loss_choice import with_best_loss
from clearfit.workflow.options import Options, Source, TableKeywords
from clearfit.workflow.prepare import require_variety, whole_job
from clearfit.workflow.store.sources import read_whole

# The errors come from a dense matrix of terms × terms.
_MOST_TERMS = 3000
_DENSE_CELLS = 10_000_000
_TOL = 1e-10
# Poisson errors are too small by the root of the dispersion: by a fifth, and by half.
_NOTED_DISPERSION, _GROSS_DISPERSION = 1.5, 4.0
_GAP = "(missing)"


class _Terms(NamedTuple):
    """Some columns of the design matrix."""

    names: list[str]
    values: sparse.csr_array


@dataclass(frozen=True, repr=False, eq=False)
class Effects:
    """`summary` has the terms. `references` names the level that each category is measured from."""

    target: str
    loss: str
    scale: str
    errors: str
    rows: int
    summary: Summary
    references: dict[str, str]
    dropped: dict[str, str]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `clearfit effects --json` prints. A figure that cannot be known is None."""
        fields = ("estimate", "std_error", "statistic", "p_value", "lower", "upper", "vif")
        figures = np.array([getattr(self.summary, field) for field in fields]).T.tolist()
        terms = [
            {"name": name}
            | {field: x if np.isfinite(x) else None for field, x in zip(fields, row, strict=True)}
            for name, row in zip(self.summary.names, figures, strict=True)
        ]
        record = {name: value for name, value in vars(self).items() if name != "summary"}
        return record | {
            "terms": terms,
            "degrees_of_freedom": self.summary.degrees_of_freedom,
            "notes": [*self.summary.notes, *self.notes],
        }

    def __repr__(self) -> str:
        levels = ", ".join(f"{name}={level}" for name, level in self.references.items())
        lines = [
            f"Effects on {self.scale}, from {self.rows:,} rows ({self.loss} loss)\n",
            repr(self.summary),
            *[f"Reference levels: {levels}."] * bool(levels),
            *(f"Dropped {name}: {why}." for name, why in self.dropped.items()),
            *self.notes,
        ]
        return printable("\n".join(lines))


def effects(
    data: Source, target: str, *, errors: str | None = None, **options: Unpack[TableKeywords]
) -> Effects:
    """Fit a linear model with no penalty to all the rows, and give each term's uncertainty.

    `errors` is "classical" or "robust", and `group` names the column to cluster them by. The other
    options are those of `clearfit.fit` for the target, the columns and reading.
    """
    if errors not in (None, "classical", "robust"):
        raise InputError(f"--errors must be classical or robust; got {errors!r}.")
    for name in options.keys() & {"model", "test", "test_size", "refit"}:
        raise TypeError(f"effects takes no {name!r}: it fits a linear model to every row.")
    checked = Options.from_keywords(**options)
    job = whole_job(read_whole(data, str(target), checked), str(target), checked)
    require_variety(job)
    job = with_best_loss(job)
    references: dict[str, str] = {}
    dropped, notes = job.dropped | job.encoder.dropped, [*job.notes, *job.counts.notes]
    if (group := job.options.group) and group in job.dropped:
        dropped[group] = "the errors are clustered by it"
    parts = list(_all_terms(job, references, dropped))
    if not parts:
        raise InputError("No column is left that has an effect to estimate.")
    names = [name for part in parts for name in part.names]
    if any(f"{name} is missing" in names for name in job.encoder.numeric):
        notes.append("A number's gaps were filled with its median, and have a term of their own.")
    if job.loss_reason and checked.loss == "auto":
        notes.append(f"The loss was chosen: {job.loss_reason}. --loss chooses another.")
    X = sparse.hstack([part.values for part in parts], format="csr")
    summary, errors = _summary(
        job, X.toarray() if X.shape[0] * X.shape[1] < _DENSE_CELLS else X, names, errors, notes
    )
    loss, rows = job.objective.name, len(job.train)
    return Effects(job.target, loss, _scale(job), errors, rows, summary, references, dropped, notes)


def _has_one_score(job: Job) -> bool:
    """Of three or more classes, the one that `--positive` names is set against all the others."""
    return job.objective.score_count == 1 or job.options.positive is not None


def _scale(job: Job) -> str:
    objective, target = job.objective, repr(job.target)
    if job.classes is not None:
        positive = f" being {str(job.classes[objective.positive])!r}" * _has_one_score(job)
        return f"the log odds of {target}{positive}"
    per = f" per unit of {job.roles.exposure!r}" if job.roles.exposure else ""
    if objective.log_shift is not None:
        return f"the logarithm of {target}{per}" + " plus 1" * bool(objective.log_shift)
    return f"the logarithm of the mean of {target}{per}" if objective.log_link else target + per


def _all_terms(job: Job, references: dict[str, str], dropped: dict[str, str]) -> Iterator[_Terms]:
    """Numbers in their own units, and treatment coding for categories. Fills in both records."""
    rows, encoder, count = job.train, job.encoder, 0
    scores = 1 if _has_one_score(job) else job.objective.score_count
    numbers: dict[str, np.ndarray] = {}
    for name in encoder.columns:
        column = rows.table[name]
        if name in encoder.text:
            dropped[name] = "free text has no single effect"
            continue
        if name in encoder.numeric:
            values, terms = _number_terms(column, rows)
            numbers |= {name: values} if column.kind == "number" else {}
        elif not _is_id(job, name):
            references[name], terms = _level_terms(column, rows)
        else:
            dropped[name] = "an id"
            continue
        count += len(terms.names)
        remedy = f"Leave out {name!r} with --drop, or cluster the errors by it with --group."
        require_within(count * scores, _MOST_TERMS, "terms", remedy)
        yield terms
    for degree in range(2, job.options.degree + 1):
        for factors in combinations_with_replacement(numbers, degree):
            count += 1
            require_within(count, _MOST_TERMS, "terms", "Use a lower --degree.")
            powers = (name + f"^{power}" * (power > 1) for name, power in Counter(factors).items())
            product = np.prod([numbers[name] for name in factors], axis=0)
            yield _Terms([" × ".join(powers)], sparse.csr_array(product[:, None]))


def _is_id(job: Job, name: str) -> bool:
    """The encoder keeps an id that has gaps, for the sake of those gaps."""
    (summary,) = summarise(job.train.table, [name], job.train.index).values()
    return not (summary.declared or name in job.options.keep) and is_identifier(name, summary)


def _number_terms(column: Column, rows: Rows) -> tuple[np.ndarray, _Terms]:
    values, name = column.values[rows.index], column.name
    if column.kind == "date":
        values, name = (values - np.nanmin(values)) / DAY, f"{name} (days since the first)"
    if not (gaps := np.isnan(values)).any():
        return values, _Terms([name], sparse.csr_array(values[:, None]))
    values = np.where(gaps, np.nanmedian(values), values)
    both = sparse.csr_array(np.column_stack([values, gaps]))
    return values, _Terms([name, f"{column.name} is missing"], both)


def _level_terms(column: Column, rows: Rows) -> tuple[str, _Terms]:
    """The reference is the commonest level, against which the others are known most precisely."""
    _, first, level, counts = np.unique(column.values[rows.index], True, True, True)
    labels = np.array([label or _GAP for label in column.labels(rows.index[first])], object)
    order = np.argsort(labels) if column.kind == "text" else np.arange(len(labels))
    reference = order[counts[order].argmax()]
    others = order[order != reference]
    one_hot = sparse.csr_array((np.ones(len(level)), (np.arange(len(level)), level)))
    names = [f"{column.name}={label}" for label in labels[others]]
    return labels[reference], _Terms(names, one_hot[:, others])


def _summary(
    job: Job,
    X: "np.ndarray | sparse.csr_array",
    names: list[str],
    errors: str | None,
    notes: list[str],
) -> tuple[Summary, str]:
    """The table, and the kind of its errors. Adds to the `notes`."""
    objective, targets = job.objective, job.train.targets
    # At a mean of 1, the weights' scale stays out of the deviance and the likelihood too.
    weights = None if targets.weights is None else targets.relative_weights
    y, given = targets.y, dict[str, Any](sample_weight=weights)
    estimator: Any
    if job.classes is not None:
        estimator = clearfit.LogisticRegression(C=np.inf, tol=_TOL)
        y = y == objective.positive if _has_one_score(job) else job.classes[y]
    elif objective.log_link:
        estimator = clearfit.TweedieRegressor(power=objective.power, alpha=0.0, tol=_TOL)
        if objective.name == "poisson":
            estimator = clearfit.PoissonRegressor(alpha=0.0, tol=_TOL)
        given["offset"] = None if targets.exposure is None else np.log(targets.exposure)
    else:
        estimator, learned = clearfit.LinearRegression(), objective.to_learn(targets)
        y, given = learned.y, {"sample_weight": learned.weights}
    # The table's own notes say what these warnings would.
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(X, y, **given)
        groups = job.splitter.blocks if job.options.group else None
        if objective.name == "poisson" and groups is None and targets.weights is None:
            means = np.maximum(estimator.predict(X, given["offset"]), np.finfo(float).tiny)
            dispersion = np.sum((y - means) ** 2 / means) / max(len(y) - len(names) - 1, 1)
            errors = _for_dispersion(dispersion, errors, job.options.loss == "auto", notes)
        estimator.feature_names_in_ = np.array(names, object)
        summary = estimator.summary(X, y, **given, errors=errors or "classical", groups=groups)
    if targets.weights is not None and objective.name != "squared":
        errors = "robust"
    return summary, "clustered" if job.options.group else errors or "classical"


def _for_dispersion(
    dispersion: float, errors: str | None, loss_was_chosen: bool, notes: list[str]
) -> str | None:
    """Classical Poisson errors take the variance to equal the mean, which amounts never do."""
    if errors == "robust" or dispersion < _NOTED_DISPERSION:
        return errors
    found = f"The target varies {dispersion:.3g} times as much as Poisson counts would"
    if errors is None and loss_was_chosen and dispersion > _GROSS_DISPERSION:
        notes.append(f"{found}, so robust errors were used.")
        return "robust"
    notes.append(f"{found}, so these errors are too small. Use --errors robust.")
    return errors
