"""The table of coefficients of an unpenalised fit, with their uncertainties."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from clearfit.errors import InputError
from clearfit.solvers.design import Design, Rows
from clearfit.solvers.squares.problem import SumOfSquares
from clearfit.solvers.squares.whitening import whiten

_CHUNK_ENTRIES = 1 << 20


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """One entry per term, the intercept first. What cannot be known is NaN.

    `vif` is the variance inflation factor. An `aliased` term is a mix of others, so the data do
    not determine its coefficient. Tests and intervals use Student's t with `degrees_of_freedom`,
    or the normal distribution if that is None.
    """

    names: list[str]
    estimate: np.ndarray
    std_error: np.ndarray
    vif: np.ndarray
    aliased: np.ndarray
    degrees_of_freedom: float | None = None
    level: float = 0.95
    notes: Sequence[str] = ()

    @property
    def statistic(self) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.estimate / self.std_error

    @property
    def p_value(self) -> np.ndarray:
        """Two-sided, against a coefficient of zero."""
        tail, freedom = -np.abs(self.statistic), self.degrees_of_freedom
        return 2 * (special.ndtr(tail) if freedom is None else special.stdtr(freedom, tail))

    @property
    def interval(self) -> np.ndarray:
        """The confidence intervals at `level`: (terms, 2)."""
        share, freedom = (1 + self.level) / 2, self.degrees_of_freedom
        reach = special.ndtri(share) if freedom is None else special.stdtrit(freedom, share)
        return self.estimate[:, None] + np.outer(self.std_error, [-reach, reach])

    @property
    def lower(self) -> np.ndarray:
        return self.interval[:, 0]

    @property
    def upper(self) -> np.ndarray:
        return self.interval[:, 1]

    def __repr__(self) -> str:
        percent = f"{100 * self.level:g}%"
        figures = {
            "estimate": (self.estimate, 6),
            "std error": (self.std_error, 4),
            "z" if self.degrees_of_freedom is None else "t": (self.statistic, 3),
            "p-value": (self.p_value, 3),
            f"{percent} lower": (self.lower, 5),
            f"{percent} upper": (self.upper, 5),
            "VIF": (self.vif, 3),
        }
        names = ["term", *(name if name.isprintable() else repr(name) for name in self.names)]
        columns = [[name.ljust(max(map(len, names))) for name in names]]
        for title, (values, digits) in figures.items():
            cells = [
                title,
                *("-" if np.isnan(value) else f"{value:.{digits}g}" for value in values),
            ]
            width = max(map(len, cells))
            columns.append([cell.rjust(width) for cell in cells])
        columns.append(["", *("aliased" if marked else "" for marked in self.aliased)])
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        notes = list(self.notes)
        if self.aliased.any():
            notes.append("Aliased terms are mixes of each other: only their joint effect is known.")
        return "\n".join([*lines, *([""] if notes else []), *notes])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


class Inference(NamedTuple):
    """How the uncertainty is to be reckoned. Groups come with the design's rows."""

    level: float = 0.95
    is_robust: bool = False
    weights_are_counts: bool = False


class Census(NamedTuple):
    """How many observations a design holds, in how many groups (0 if it has none)."""

    observations: float
    groups: int
    is_weighted: bool


def census(design: Design, weights_are_counts: bool) -> Census:
    """A row without weight is no observation, and a group of such rows is no group."""
    counts, groups, weighted = zip(*design.map_rows(_count, weights_are_counts), strict=True)
    n_groups = len(np.unique(np.concatenate(groups)))
    if n_groups == 1:
        raise InputError("Clustered errors need at least two groups, but groups has only one.")
    return Census(float(sum(counts)), n_groups, any(weighted))


def _count(rows: Rows, weights_are_counts: bool) -> tuple[float, np.ndarray, bool]:
    weight = np.ones(len(rows.y)) if rows.weight is None else rows.weight
    groups = np.zeros(0, np.intp) if rows.group is None else np.unique(rows.group[weight > 0])
    return (weight if weights_are_counts else weight > 0).sum(), groups, rows.weight is not None


def sandwich_errors(
    design: Design,
    gradients: Callable[[Rows], np.ndarray],
    response: np.ndarray,
    counted: Census,
    rank: int,
    weights_are_counts: bool,
) -> np.ndarray:
    """The roots of the diagonal of B·(Σ g·gᵀ)·Bᵀ, for each row's or each group's gradient g.

    This is White's HC0 or, for groups, the estimator of Liang and Zeger with the usual correction
    G/(G − 1)·(n − 1)/(n − rank). ``gradients(rows)`` is the loss's in the scores, (rows, outputs),
    before the weights. `response` is B, the inverse Hessian: (terms, outputs, columns + 1).
    """
    if not counted.groups:
        return np.sqrt(design.sum_over_rows(_influences, gradients, response, weights_are_counts))
    parts = design.map_rows(_influences, gradients, response, weights_are_counts)
    _, sums = _by_group(*map(np.concatenate, zip(*parts, strict=True)))
    n, count = counted.observations, counted.groups
    correction = count / (count - 1) * (n - 1) / (n - rank) if n > rank else np.nan
    return np.sqrt(correction * np.square(sums).sum(axis=0))


def _influences(
    rows: Rows,
    gradients: Callable[[Rows], np.ndarray],
    response: np.ndarray,
    weights_are_counts: bool,
) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
    """How far each row moves each term: the sum of the squares, or else each group's sum."""
    squares, parts = np.zeros(len(response)), []
    for chunk in rows.chunks(_CHUNK_ENTRIES // len(response) + 1):
        pulls = gradients(chunk)
        if chunk.weight is not None:
            are_apart = weights_are_counts and rows.group is None
            pulls = pulls * (np.sqrt(chunk.weight) if are_apart else chunk.weight)[:, None]
        moves = sum(
            pull[:, None] * (chunk.X @ own[:, :-1].T + own[:, -1])
            for pull, own in zip(pulls.T, response.swapaxes(0, 1), strict=True)
        )
        if chunk.group is None:
            squares += np.square(moves).sum(axis=0)
        else:
            parts.append(_by_group(chunk.group, np.asarray(moves)))
    return _by_group(*map(np.concatenate, zip(*parts, strict=True))) if parts else squares


def _by_group(groups: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found, places = np.unique(groups, return_inverse=True)
    members = sparse.csr_array((np.ones(len(groups)), (places, np.arange(len(groups)))))
    return found, members @ values


def error_notes(counted: Census, inference: Inference, robust_name: str) -> list[str]:
    notes = []
    if counted.groups:
        notes.append(f"The errors are clustered, in {counted.groups:,} groups.")
    elif inference.is_robust:
        notes.append(f"The errors are robust ({robust_name}).")
    if counted.is_weighted and inference.weights_are_counts:
        notes.append("Weights count as repeated rows.")
    elif counted.is_weighted:
        notes.append("Each row is one observation, whatever its weight.")
    return notes


def collinearity(problem: SumOfSquares) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows R for which RᵀR inverts the Gram matrix; each term's inflation factor and aliasing."""
    basis, null, inflation, *_ = whiten(problem, np.zeros(problem.design.n_columns))
    aliased = null.any(axis=0) | ~problem.live
    vif = np.where(aliased, np.inf, inflation)
    if problem.fit_intercept:
        reach = np.abs(null) @ problem.magnitudes / np.sqrt(problem.weight)
        aliased = np.append((np.abs(null @ problem.centre) > 1e-9 * reach).any(), aliased)
        vif = np.append(np.nan, vif)
    return basis, vif, aliased


def summarise_least_squares(
    problem: SumOfSquares,
    names: list[str],
    coef: np.ndarray,
    intercept: float,
    inference: Inference,
) -> Summary:
    """The fit must be the least-squares one for this problem."""
    gradients, (errors,) = problem.correlations(coef[None], compensated=True)
    (at_zero,) = problem.target_squares
    terms = np.abs(coef) @ np.abs(problem.centre) + abs(intercept)
    offset = max(abs(intercept - problem.intercept(coef)[0]) - 1e-12 * terms, 0.0)
    excess = (gradients**2 / np.where(problem.live, problem.squares, 1.0)).max()
    if excess + problem.weight * offset**2 > 1e-8 * errors + 1e-12 * at_zero:
        raise InputError(
            "The coefficients are not the least-squares fit to this X and y, so standard errors "
            "would be wrong. Pass the rows and sample_weight that fit had, and positive=False."
        )
    basis, vif, aliased = collinearity(problem)
    # The estimates' error is a sum of these models, each times an independent standard normal.
    spreads = np.column_stack([basis, -basis @ problem.centre])
    if problem.fit_intercept:
        spreads = np.vstack([spreads, np.append(0 * coef, problem.weight**-0.5)])
    by_term = np.roll(spreads, 1, axis=1) if problem.fit_intercept else spreads[:, :-1]
    counted, rank = census(problem.design, inference.weights_are_counts), len(spreads)
    freedom = counted.observations - rank
    noise = np.sqrt(max(errors, 0.0) / freedom) if freedom > 0 else np.nan
    std_error = noise * np.linalg.norm(by_term, axis=0)
    notes = ["There are no more rows than terms, so the noise cannot be estimated."]
    if freedom > 0:
        notes = [f"Residual standard error {noise:.4g} on {freedom:g} degrees of freedom."]
        notes[0] += f" R² {1 - errors / at_zero:.4f}." if at_zero > 0 else ""
    if freedom > 0 and (inference.is_robust or counted.groups):
        residuals = partial(_residuals, coef=coef, intercept=intercept)
        response = (by_term.T @ spreads)[:, None]
        std_error = sandwich_errors(
            problem.design, residuals, response, counted, rank, inference.weights_are_counts
        )
        if counted.groups:
            freedom = counted.groups - 1
        else:
            std_error *= np.sqrt(counted.observations / freedom)
    notes += error_notes(counted, inference, "HC1")
    if problem.fit_intercept:
        names, coef = ["intercept", *names], np.append(intercept, coef)
    std_error[aliased] = np.nan
    return Summary(names, coef.copy(), std_error, vif, aliased, freedom, inference.level, notes)


def _residuals(rows: Rows, coef: np.ndarray, intercept: float) -> np.ndarray:
    return (rows.X @ coef + intercept - rows.y.ravel())[:, None]
