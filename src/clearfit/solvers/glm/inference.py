"""Standard errors of an unpenalised logistic fit, from the inverse of its Hessian."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from clearfit.errors import InputError
from clearfit.solvers.glm.aliasing import directions, loss_hessian
from clearfit.solvers.glm.problem import Data, Problem
from clearfit.solvers.glm.separation import Separation, examine, unpenalised
from clearfit.solvers.moments import moments
from clearfit.solvers.squares.problem import SumOfSquares
from clearfit.solvers.summary import Summary, uncertainties


def summarise_logistic(
    data: Data,
    model: tuple[np.ndarray, np.ndarray],
    names: list[str],
    classes: Sequence[Any],
    level: float,
    tol: float,
) -> Summary:
    """With several classes, the terms are the log odds of each later class against the first."""
    problem = unpenalised(data)
    point = problem.evaluate(problem.theta_of(*model))
    separation = examine(problem, point)
    squares = SumOfSquares(data.design, moments(data.design), data.fit_intercept)
    _, vif, aliased, _ = uncertainties(squares)
    estimate = _terms(problem, *model)
    repeats = len(classes) - 1
    vif, aliased = np.tile(vif, repeats), np.tile(aliased, repeats)
    if separation:
        std_error = np.full(len(estimate), np.nan)
        notes = [f"{describe(separation, names)} No standard errors or p-values can be given."]
    else:
        std_error = np.where(aliased, np.nan, _standard_errors(problem, point, tol))
        share = 1 - point.value / problem.null()[1]
        notes = [f"Log likelihood {-point.value:.6g}. McFadden's pseudo-R² {share:.4f}."]
    if problem.weight != data.design.n_rows:
        notes.append("Weights count as repeated rows.")
    names = ["intercept", *names] if data.fit_intercept else names
    if repeats > 1:
        names = [f"{label}: {name}" for label in classes[1:] for name in names]
        notes.append(f"The terms are log odds against the class {classes[0]!r}.")
    return Summary(names, estimate, std_error, vif, aliased, None, level, notes)


def describe(separation: Separation, names: Sequence[str]) -> str:
    listed = ", ".join(repr(str(names[column])) for column in separation.columns[:10])
    if (more := len(separation.columns) - 10) > 0:
        listed += f" and {more} more"
    noun = "column" if len(separation.columns) == 1 else "columns"
    kind, rows = ("Complete", "every row") if separation.complete else ("Partial", "some rows")
    return f"{kind} separation: the class of {rows} can be told for certain from {noun} {listed}."


def _terms(problem: Problem, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    terms = np.column_stack([intercept, coef] if problem.data.fit_intercept else [coef])
    return (terms if len(terms) == 1 else terms[1:] - terms[0]).ravel()


def _standard_errors(problem: Problem, point: Any, tol: float) -> np.ndarray:
    seen = directions(problem).seen
    values, vectors = np.linalg.eigh(seen.T @ loss_hessian(problem, point.theta) @ seen)
    # The estimates' error is a sum of these, each times an independent standard normal.
    spreads = (seen @ vectors / np.sqrt(np.maximum(values, 1e-300))).T
    decrement = np.linalg.norm(spreads @ point.gradient.ravel())
    if not decrement <= max(10 * tol, 1e-3) * (2 * point.value) ** 0.5:
        raise InputError(
            "The coefficients are not the optimum for this X and y, so standard errors would be "
            "wrong. Give summary the rows and sample_weight of a fit that converged."
        )
    models = (problem.coefficients(spread.reshape(point.theta.shape)) for spread in spreads)
    return np.linalg.norm([_terms(problem, *model) for model in models], axis=0)
