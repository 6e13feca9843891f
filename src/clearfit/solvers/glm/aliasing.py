"""Directions in which the coefficients can move without changing any prediction."""

from typing import NamedTuple

import numpy as np

from clearfit.solvers.glm.data import Data, Scaling
from clearfit.solvers.glm.hessian import assemble, symmetric
from clearfit.solvers.glm.problem import Problem

# Rounding leaves an eigenvalue of a few thousand coordinates this share of the largest.
_LEAST_EIGENVALUE = 1e-13


class Standardised:
    """A problem without its penalty, in flat coordinates: those of standardised columns."""

    def __init__(self, data: Data, scaling: Scaling | None = None) -> None:
        self.problem, self.scaling = Problem(data), scaling or data.scaling
        spread = np.append(self.scaling.spread, 1.0) * self.problem.live
        self.unit = np.tile((spread > 0) / np.sqrt(spread + (spread == 0)), len(data.null))

    def theta(self, vector: np.ndarray) -> np.ndarray:
        """A vector of these coordinates in the user's units."""
        return self.scaling.shifted((vector * self.unit).reshape(self.problem.outputs, -1), -1)

    def vector(self, theta: np.ndarray) -> np.ndarray:
        centred = self.scaling.shifted(theta.copy(), 1).ravel()
        return np.divide(centred, self.unit, out=np.zeros(theta.size), where=self.unit > 0)

    def hessian(self, theta: np.ndarray) -> np.ndarray:
        problem = self.problem
        blocks = problem.evaluate(theta, problem.columns, 1, self.scaling).blocks
        assert blocks is not None
        return symmetric(assemble(blocks, problem.outputs)) * self.unit * self.unit[:, None]

    def directions(self, theta: np.ndarray | None = None) -> "Directions":
        """From the Hessian at θ, or else where all rows count alike."""
        if theta is None:
            theta = self.problem.null() * (len(self.problem.data.present) == 0)
        live = np.flatnonzero(self.unit)
        values, live_vectors = np.linalg.eigh(self.hessian(theta)[np.ix_(live, live)])
        vectors = np.zeros((theta.size, len(live)))
        vectors[live] = live_vectors
        seen = values > _LEAST_EIGENVALUE * values.max(initial=0.0)
        return Directions(vectors[:, seen] / np.sqrt(values[seen]), vectors[:, ~seen])


class Directions(NamedTuple):
    """Vectors, one in each column. The `seen` ones are orthonormal under the Hessian."""

    seen: np.ndarray
    aliased: np.ndarray


def least_norm(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """Among the θ that fit as this one does, that with the least L2 penalty, or else norm."""
    plain = Standardised(problem.data)
    aliased = plain.directions().aliased
    aliased[np.abs(aliased) < 1e-9] = 0.0
    vector = plain.vector(theta)
    metric = np.sqrt(problem.penalty.l2) if problem.has_l2 else np.arange(theta.shape[1])[::-1] > 0
    size = plain.unit * np.tile(metric, problem.outputs)
    moves = aliased * size[:, None]
    lengths = np.linalg.norm(moves, axis=0)
    lengths[lengths == 0] = 1.0
    shift = np.linalg.lstsq(moves / lengths, -size * vector, rcond=1e-12)[0] / lengths
    shortest = problem.balanced(theta + plain.theta(aliased @ shift))
    # Columns that are only nearly aliased do matter.
    before, after = problem.evaluate(theta), problem.evaluate(shortest)
    return shortest if after.value <= before.value + 1e-10 * problem.size(before) else theta
