"""The Hessian of some of the columns and the intercept, and its Cholesky factor."""

import functools

import numpy as np
from scipy.linalg import lapack

from clearfit.solvers.glm.data import Scaling
from clearfit.solvers.glm.problem import Point, Problem

# Rounding leaves an aliased column a pivot of about this share of its diagonal, of either sign.
DAMPING = 1e-14
# Above this share, a pivot has five right digits.
SOUND_PIVOT = 1e-9


@functools.cache
def _pairs(outputs: int) -> tuple[np.ndarray, np.ndarray]:
    return np.triu_indices(outputs)


def symmetric(upper: np.ndarray) -> np.ndarray:
    """Whole matrices from their upper triangles."""
    return np.where(np.tri(upper.shape[-1], dtype=bool), upper.mT, upper)


def assemble(blocks: np.ndarray, outputs: int) -> np.ndarray:
    """One upper triangle, output after output, from the blocks of each pair of outputs."""
    if outputs == 1:
        return np.array(blocks[0], order="C")
    size = blocks.shape[-1]
    matrix = np.zeros((outputs, size, outputs, size))
    first, second = _pairs(outputs)
    matrix[first, :, second, :] = symmetric(blocks)
    return matrix.reshape(outputs * size, -1)


class Hessian:
    """Of the loss and the L2 term at a point, in the centred coordinates of `scaling`.

    It is measured on one row in `every`, unless the point came with it. `places` are its columns
    of θ, and only the upper triangle of `matrix` is to be read.
    """

    def __init__(
        self,
        problem: Problem,
        point: Point,
        columns: np.ndarray,
        every: int = 1,
        scaling: Scaling | None = None,
    ) -> None:
        self.problem, self.every, self.theta = problem, every, point.theta
        self.scaling = scaling or problem.data.scaling
        outputs, size = problem.outputs, len(columns) + 1
        is_whole = len(columns) == len(problem.columns)
        self.places = slice(None) if is_whole else np.append(columns, len(problem.columns))
        if point.blocks is None or every > 1 or scaling or point.blocks.shape[-1] != size:
            point = problem.evaluate(point.theta, columns, every, scaling)
        # Even the loss of a sample is finite where that of all rows is.
        assert point.blocks is not None
        self.sample_factor = point.factor
        self.matrix = matrix = assemble(point.blocks, outputs)
        if point.factor != 1:
            matrix *= point.factor
        l1, l2 = problem.penalty.l1[self.places], problem.penalty.l2[self.places]
        matrix.ravel()[:: len(matrix) + 1].reshape(outputs, size)[...] += l2
        self._factor: Factor | None = None
        if outputs > 1:
            self._pin_common_shifts(np.flatnonzero(l1 == 0), l2)

    def _pin_common_shifts(self, free: np.ndarray, l2: np.ndarray) -> None:
        """Adding the same to every class changes no loss, and `Problem.balanced` takes it out.

        So such a shift may cost anything. It is made to cost d·dᵀ/Σd for the diagonal d, which
        swamps no class whose curvature is tiny.
        """
        outputs = self.problem.outputs
        blocks = self.matrix.reshape(outputs, len(l2), outputs, len(l2))
        own = self.matrix.diagonal().reshape(outputs, -1)[:, free].T
        shares = own / np.maximum(own.sum(axis=1, keepdims=True), 1e-300)
        pin = own[:, :, None] * shares[:, None, :]
        blocks[:, free, :, free] += pin - (l2[free] / outputs)[:, None, None]

    @property
    def factor(self) -> "Factor":
        """Of the coordinates in which the objective is smooth here. It uses up `matrix`."""
        if self._factor is None:
            problem, places = self.problem, self.places
            free = problem.live[places]
            if problem.has_l1:
                free = free & ((self.theta[:, places] != 0) | (problem.penalty.l1[places] == 0))
            self._factor = Factor(self.matrix, free, problem.outputs)
        return self._factor

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """H⁻¹·gradient, with zeros for the coordinates that `factor` leaves out."""
        if isinstance(self.places, slice):
            return self.problem.balanced(self.factor.solve(gradient))
        step = np.zeros(gradient.shape)
        step[:, self.places] = self.factor.solve(gradient[:, self.places])
        return self.problem.balanced(step)


class Factor:
    """The Cholesky factor of the `free` coordinates of an upper triangle, which it overwrites."""

    def __init__(self, matrix: np.ndarray, free: np.ndarray, outputs: int) -> None:
        self._diagonal = diagonal = matrix.ravel()[:: len(matrix) + 1]
        self._wanted, self.free = free, free & (diagonal > 1e-300).reshape(outputs, -1)
        if np.count_nonzero(self.free) < len(matrix):
            idle = np.flatnonzero(~self.free)
            matrix[idle] = matrix[:, idle] = 0.0
            diagonal[idle] = 1.0
        self._damping, failed = DAMPING / 100, True
        while failed and self._damping < len(matrix):
            self._damping *= 100
            diagonal *= 1 + self._damping
            self._lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)

    @functools.cached_property
    def is_sound(self) -> bool:
        """Whether every direction has some curvature, which that of aliased columns has not."""
        pivots = (self._lower.diagonal() ** 2 > SOUND_PIVOT * self._diagonal).all()
        return bool(pivots and self._damping < 10 * DAMPING and (self.free == self._wanted).all())

    def solve(self, vector: np.ndarray) -> np.ndarray:
        solved = lapack.dpotrs(self._lower, (vector * self.free).ravel(), lower=True)[0]
        return solved.reshape(vector.shape)
