"""Standard errors of an unpenalised fit: from the inverse of its information, or a sandwich."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from clearfit.errors import InputError
from clearfit.kernels.glm.sums import Family
from clearfit.solvers.design import Rows
from clearfit.solvers.glm.aliasing import Standardised
from clearfit.solvers.glm.data import Data, row_derivatives
from clearfit.solvers.glm.problem import Point, Problem
from clearfit.solvers.glm.separation import Separation, separation_in
from clearfit.solvers.moments import moments
from clearfit.solvers.squares.problem import SumOfSquares
from clearfit.solvers.summary import (
    Inference,
    Summary,
    census,
    collinearity,
    error_notes,
    sandwich_errors,
)


def summarise_glm(
    data: Data,
    model: np.ndarray,
    names: list[str],
    inference: Inference,
    tol: float,
    classes: Sequence[object] = (),
    has_dispersion: bool = False,
) -> Summary:
    """With several classes, the terms are the log odds of each later class against the first.

    The dispersion, if there is one to estimate, is Pearson's χ² over its degrees of freedom.
    """
    if data.is_constant or not data.present.all():
        raise InputError(
            "summary needs rows with weight in every class, and a y that is not all 0."
        )
    problem, counted = Problem(data), census(data.design, inference.weights_are_counts)
    point = problem.evaluate(model)
    # Without counts, weights say nothing of the noise: only the residuals do.
    if counted.is_weighted and not inference.weights_are_counts:
        inference = inference._replace(is_robust=True)
    squares = SumOfSquares(data.design, moments(data.design), data.fit_intercept)
    basis, vif, aliased = collinearity(squares)
    repeats = max(len(classes) - 1, 1)
    vif, aliased = np.tile(vif, repeats), np.tile(aliased, repeats)
    rank, estimate = repeats * (len(basis) + data.fit_intercept), _terms(data, model)
    if separation := separation_in(data, model):
        std_error = np.full(len(estimate), np.nan)
        found = describe(separation, names, bool(classes))
        notes = [f"{found} No standard errors or p-values can be given."]
    else:
        is_sandwich = inference.is_robust or bool(counted.groups)
        # The classical errors take the expected information, and a sandwich the observed one.
        family = data.family._replace(expected=not is_sandwich)
        spreads = _spreads(data._replace(family=family), point, tol)
        by_term = np.array([_terms(data, spread) for spread in spreads])
        notes = [f"Deviance {2 * point.value:.6g}."]
        if classes:
            share = 1 - point.value / problem.evaluate(problem.null()).value
            notes = [f"Log likelihood {-point.value:.6g}. McFadden's pseudo-R² {share:.4f}."]
        if is_sandwich:
            gradients = partial(_gradients, family=family, theta=model)
            response = np.tensordot(by_term.T, spreads, 1)
            std_error = sandwich_errors(
                data.design, gradients, response, counted, rank, inference.weights_are_counts
            )
        else:
            std_error = np.linalg.norm(by_term, axis=0)
            freedom = counted.observations - rank
            if not classes and freedom > 0:
                dispersion = data.design.sum_over_rows(_pearson, family, model) / freedom
                notes[0] += f" Pearson's dispersion {dispersion:.4g}."
                std_error *= dispersion**0.5 if has_dispersion else 1.0
                if not has_dispersion and dispersion > 1 + 4 * (2 / freedom) ** 0.5:
                    notes.append(
                        'Counts this spread out need errors="robust": these are too small.'
                    )
            elif has_dispersion:
                std_error *= np.nan
        std_error[aliased] = np.nan
        notes += error_notes(counted, inference, "HC0")
    names = ["intercept", *names] if data.fit_intercept else names
    if repeats > 1:
        names = [f"{label}: {name}" for label in classes[1:] for name in names]
        notes.append(f"The terms are log odds against the class {classes[0]!r}.")
    return Summary(names, estimate, std_error, vif, aliased, None, inference.level, notes)


def describe(separation: Separation, names: Sequence[str], has_classes: bool = True) -> str:
    listed = ", ".join(repr(str(names[column])) for column in separation.columns[:10])
    if (more := len(separation.columns) - 10) > 0:
        listed += f" and {more} more"
    noun = "column" if len(separation.columns) == 1 else "columns"
    kind, rows = ("Complete", "every row") if separation.complete else ("Partial", "some rows")
    told = f"the class of {rows}" if has_classes else "that y is 0 in some rows"
    return f"{kind} separation: {told} can be told for certain from {noun} {listed}."


def _terms(data: Data, model: np.ndarray) -> np.ndarray:
    terms = np.roll(model, 1, axis=1) if data.fit_intercept else model[:, :-1]
    return (terms if len(terms) == 1 else terms[1:] - terms[0]).flatten()


def _spreads(data: Data, point: Point, tol: float) -> np.ndarray:
    """Models whose sum, each times an independent standard normal, has the inverse Hessian."""
    problem = Problem(data)
    plain = Standardised(data, problem.scaling_at(point.theta))
    spreads = np.array([plain.theta(vector) for vector in plain.directions(point.theta).seen.T])
    decrement = np.linalg.norm(np.tensordot(spreads, point.gradient, 2)) if len(spreads) else np.inf
    if not decrement <= max(10 * tol, 1e-3) * (2 * problem.size(point)) ** 0.5 < np.inf:
        raise InputError(
            "The coefficients are not the optimum for this X and y, so standard errors would be "
            "wrong. Give summary the rows, weights and offset of a fit that converged."
        )
    return spreads


def _gradients(rows: Rows, family: Family, theta: np.ndarray) -> np.ndarray:
    return row_derivatives(rows, family, theta)[0]


def _pearson(rows: Rows, family: Family, theta: np.ndarray) -> float:
    """Σ weight·(y − μ)²/variance(μ), which is the gradient's square over the expected curvature."""
    gradient, curvature = row_derivatives(rows, family, theta)
    terms = gradient[:, 0] ** 2 / np.where(curvature > 0, curvature, np.inf)
    return float(terms.sum() if rows.weight is None else terms @ rows.weight)
