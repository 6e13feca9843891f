"""Directions in which the coefficients can move without changing any probability."""

from typing import NamedTuple

import numpy as np

from clearfit.solvers.glm.problem import Point, Problem, symmetric

_LEAST_EIGENVALUE = 1e-13


class Directions(NamedTuple):
    """Columns of flattened θ. `seen` ones are orthonormal in how far they move the scores."""

    seen: np.ndarray
    aliased: np.ndarray


def loss_hessian(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """The whole Hessian of an unpenalised problem, with zeros for coordinates that stay at 0."""
    hessian = symmetric(problem.evaluate(theta, 1, problem.columns).hessian)
    return hessian * np.tile(problem.inverse_scale > 0, problem.outputs)


def directions(problem: Problem) -> Directions:
    """The directions of an unpenalised problem, from its Hessian at zero."""
    zero = np.zeros((problem.outputs, len(problem.inverse_scale)))
    live = np.flatnonzero(np.tile(problem.inverse_scale > 0, problem.outputs))
    values, live_vectors = np.linalg.eigh(loss_hessian(problem, zero)[np.ix_(live, live)])
    vectors = np.zeros((zero.size, len(live)))
    vectors[live] = live_vectors
    seen = values > _LEAST_EIGENVALUE * values.max(initial=0.0)
    return Directions(vectors[:, seen] / np.sqrt(values[seen]), vectors[:, ~seen])


def least_norm(problem: Problem, point: Point) -> np.ndarray:
    """Among the θ that fit as `point` does, the one with the least L2 penalty, or else norm."""
    plain = Problem(problem.data)
    aliased = directions(plain).aliased
    aliased[np.abs(aliased) < 1e-9] = 0.0
    coef, intercept = problem.coefficients(point.theta)
    theta = plain.theta_of(coef, intercept)
    l2 = problem.strengths.l2
    size = plain.inverse_scale[:-1] * (np.sqrt(l2) if l2.any() else 1.0)
    size = np.tile(np.append(size, 0.0), problem.outputs)
    moves = aliased * size[:, None]
    lengths = np.linalg.norm(moves, axis=0)
    lengths[lengths == 0] = 1.0
    shift = np.linalg.lstsq(moves / lengths, -size * theta.ravel(), rcond=1e-12)[0] / lengths
    theta = problem.theta_of(*plain.coefficients(theta + (aliased @ shift).reshape(theta.shape)))
    # Columns that are only nearly aliased do matter.
    harmless = problem.evaluate(theta).value <= point.value * (1 + 1e-10)
    return theta if harmless else point.theta
