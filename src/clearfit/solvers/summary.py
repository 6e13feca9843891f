"""The table of coefficients of an unpenalised fit, with their uncertainties."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from clearfit.errors import InputError
from clearfit.solvers.squares.problem import SumOfSquares
from clearfit.solvers.squares.whitening import whiten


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


def uncertainties(problem: SumOfSquares) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Standard errors at unit noise, inflation factors and aliasing of each term, and the rank.

    The design's weights are each row's information: for a logistic fit, weight·p·(1 − p).
    """
    basis, null, inflation, *_ = whiten(problem, np.zeros(problem.design.n_columns))
    variance = np.einsum("rp,rp->p", basis, basis)
    aliased = null.any(axis=0) | ~problem.live
    vif = np.where(aliased, np.inf, inflation)
    if problem.fit_intercept:
        reach = np.abs(null) @ problem.magnitudes / np.sqrt(problem.weight)
        variance = np.append(1 / problem.weight + ((basis @ problem.centre) ** 2).sum(), variance)
        aliased = np.append((np.abs(null @ problem.centre) > 1e-9 * reach).any(), aliased)
        vif = np.append(np.nan, vif)
    std_error = np.where(aliased, np.nan, np.sqrt(variance))
    return std_error, vif, aliased, len(basis) + problem.fit_intercept


def summarise_least_squares(
    problem: SumOfSquares, names: list[str], coef: np.ndarray, intercept: float, level: float
) -> Summary:
    """Weights count as repeated rows. The fit must be the least-squares one for this problem."""
    slopes, (errors,) = problem.slopes(coef[None], compensated=True)
    (at_zero,) = problem.target_squares
    terms = np.abs(coef) @ np.abs(problem.centre) + abs(intercept)
    offset = max(abs(intercept - problem.intercept(coef)[0]) - 1e-12 * terms, 0.0)
    excess = (slopes**2 / np.where(problem.live, problem.squares, 1.0)).max()
    if excess + problem.weight * offset**2 > 1e-8 * errors + 1e-12 * at_zero:
        raise InputError(
            "The coefficients are not the least-squares fit to this X and y, so standard errors "
            "would be wrong. Pass the rows and sample_weight that fit had, and positive=False."
        )
    std_error, vif, aliased, rank = uncertainties(problem)
    freedom = problem.weight - rank
    noise = np.sqrt(max(errors, 0.0) / freedom) if freedom > 0 else np.nan
    note = "There are no more rows than terms, so the noise cannot be estimated."
    if freedom > 0:
        note = f"Residual standard error {noise:.4g} on {freedom:g} degrees of freedom."
        note += f" R² {1 - errors / at_zero:.4f}." if at_zero > 0 else ""
    notes = [note]
    if problem.weight != problem.design.n_rows:
        notes.append("Weights count as repeated rows.")
    if problem.fit_intercept:
        names, coef = ["intercept", *names], np.append(intercept, coef)
    return Summary(names, coef.copy(), noise * std_error, vif, aliased, freedom, level, notes)
