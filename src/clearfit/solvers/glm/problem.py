"""The objective f(θ) = Σ weight·loss(θ·(x, 1) + offset, y) + Σ l1·|w| + Σ l2·w²/2.

θ is (outputs, columns + 1), in the user's units: the coefficients w, and last the intercepts. A
multinomial model has one output for each class, and every other model has one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clearfit.kernels.glm.orthant import shortest_subgradient
from clearfit.kernels.glm.sums import CURVATURE, LOSS, WEIGHT, hessian_product, loss_sums
from clearfit.kernels.glm.vectors import centre_gradient, weighted_dot
from clearfit.maths.penalties import Penalty
from clearfit.solvers.design import LocalDesign, Rows
from clearfit.solvers.glm.data import Data, Scaling, curvature_moments, row_curvatures
from clearfit.solvers.moments import column_moments
from clearfit.solvers.neighbours import Neighbourhoods, find_neighbours
from clearfit.solvers.scaling import centre_and_spread

# A row with less than this share of the mean curvature hardly bears on Newton's step.
_SPENT = 1e-2
# An array of fewer entries stays in the last cache.
_CACHED_ENTRIES = 2_000_000


@dataclass(slots=True)
class Point:
    """At θ: the loss, the objective, and the gradient of all but the L1 term.

    `curvature` is the loss's second derivative in an intercept, averaged over the outputs. The sums
    were multiplied by `factor`, for a sample to stand for all rows. `blocks` are its Hessian.
    """

    theta: np.ndarray
    loss: float
    value: float
    gradient: np.ndarray
    curvature: float
    factor: float = 1.0
    blocks: np.ndarray | None = None


class Problem:
    """`l1` and `l2` hold one strength per column. Passes read one run of rows in `every`."""

    # Whether the columns were picked as likely to be used, so that no working set need pick again.
    is_screened = False

    def __init__(
        self, data: Data, l1: float | np.ndarray = 0.0, l2: float | np.ndarray = 0.0, every: int = 1
    ) -> None:
        self.data, self.design, self.every = data, data.design, every
        self.shape, self.outputs = data.shape(every), len(data.null)
        self.columns = np.arange(self.shape.columns)
        # The other coordinates stay at 0.
        spread = np.concatenate([data.scaling.spread, [data.fit_intercept]])
        self.live = spread > 0
        self.inverse_spread = self.live / (spread + ~self.live)
        strengths = np.zeros((2, len(spread)))
        strengths[0, :-1], strengths[1, :-1] = l1, l2
        strengths *= self.live
        self.penalty = Penalty(strengths[0], strengths[1])
        self.has_l1, self.has_l2 = bool(strengths[0].any()), bool(strengths[1].any())
        self.unpenalised = (self.live & (strengths[0] + strengths[1] == 0))[:-1].nonzero()[0]

    def size(self, point: Point) -> float:
        """What a gain is measured against: the objective, unless that is lost in rounding."""
        return max(point.value, self.data.resolution, 1e-300)

    def null(self) -> np.ndarray:
        theta = np.zeros((self.outputs, len(self.live)))
        theta[:, -1] = self.data.null
        return theta

    def balanced(self, theta: np.ndarray) -> np.ndarray:
        """In place: less any shift common to all classes, except where an L1 term sets that."""
        if self.outputs > 1:
            theta -= theta.mean(axis=0) * (self.penalty.l1 == 0)
        return theta

    def penalty_at(self, theta: np.ndarray) -> float:
        value = 0.5 * weighted_dot(theta, theta, self.penalty.l2) if self.has_l2 else 0.0
        if self.has_l1:
            value += weighted_dot(theta, np.sign(theta), self.penalty.l1)
        return value

    def evaluate(
        self,
        theta: np.ndarray,
        columns: np.ndarray | None = None,
        every: int = 1,
        scaling: Scaling | None = None,
    ) -> Point:
        """One pass over the rows, or over one in `every` of them, scaled up to stand for all.

        Given ascending `columns`, it includes their Hessian, about the centre of `scaling`.
        """
        every *= self.every
        shift = None if columns is None else (scaling or self.data.scaling).centre[columns]
        totals, gradient, *blocks = self.design.sum_over_rows(
            loss_sums, self.data.family, theta, every, columns, shift
        )
        factor = self.data.weight / totals[WEIGHT] if every > 1 and totals[WEIGHT] > 0 else 1.0
        loss = float(factor * totals[LOSS])
        if not loss < np.inf:
            if np.isnan(loss):
                # This names any NaN or infinity in X. If there is none, the step was too long.
                column_moments(self.design)
            return Point(theta, np.inf, np.inf, np.zeros(theta.shape), 0.0)
        if every > 1:
            gradient *= factor
        if self.has_l2:
            gradient += self.penalty.l2 * theta
        value = loss + self.penalty_at(theta)
        curvature = factor * totals[CURVATURE] / self.outputs
        return Point(theta, loss, value, gradient, curvature, factor, *blocks)

    @cached_property
    def neighbourhoods(self) -> Neighbourhoods | None:
        centre = self.data.scaling.centre
        return find_neighbours(self.design, centre, self.live, self.shape.pass_cost())

    @cached_property
    def can_be_rough(self) -> bool:
        """Whether products wait for memory, and float32 keeps four digits of every column."""
        design, (centre, spread) = self.design, self.data.scaling
        if not isinstance(design, LocalDesign) or design.is_sparse or self.outputs > 1:
            return False
        is_safe = (centre**2 < 1e6 * spread) & (spread < 1e40) & (spread > 1e-40)
        return self.shape.entries > _CACHED_ENTRIES and bool(is_safe[spread > 0].all())

    @cached_property
    @np.errstate(over="ignore")
    def _single_precision(self) -> Rows:
        """A value that `spread` does not show may overflow. That spoils steps, but no proof."""
        rows = self.design.gather()
        return replace(rows, X=np.ascontiguousarray(rows.X, np.float32))

    def hessian_operator(
        self, theta: np.ndarray, scaling: Scaling, is_rough: bool = False
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Multiplies by the centred Hessian of the loss and the L2 term, in one pass.

        A rough one reads a float32 copy of the rows whose loss still curves: see `can_be_rough`.
        """
        design, is_local = self.design, isinstance(self.design, LocalDesign)
        family = self.data.family
        at = np.concatenate(design.map_rows(row_curvatures, family, theta)) if is_local else theta
        if is_rough:
            rows = self._single_precision
            h = at if rows.weight is None else at * rows.weight
            # Picking the rows costs about two products.
            if len(kept := np.flatnonzero(h > _SPENT * h.mean())) < 0.8 * len(h) and len(kept):
                rows, at = rows.take(kept), at[kept]
            design = LocalDesign.of(rows)

        def times_hessian(vector: np.ndarray) -> np.ndarray:
            move = scaling.shifted(vector.copy(), -1)
            bent = design.sum_over_rows(hessian_product, family, at, move, is_local)
            bent = self.centred(bent, scaling)
            bent += np.multiply(self.penalty.l2, vector, out=move)
            return bent

        return times_hessian

    def repriced(self, point: Point, former: "Problem") -> Point:
        """A point of the same rows under another penalty, without a pass."""
        gradient = point.gradient + (self.penalty.l2 - former.penalty.l2) * point.theta
        value = point.loss + self.penalty_at(point.theta)
        return replace(point, value=value, gradient=gradient)

    def centred(self, gradient: np.ndarray, scaling: Scaling | None = None) -> np.ndarray:
        """A gradient in centred coordinates, with 0 for those that cannot move."""
        centred = np.empty(gradient.shape)
        centre_gradient(gradient, (scaling or self.data.scaling).centre, self.live, centred)
        return centred

    def steepest(self, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The shortest subgradient, which is zero at the optimum."""
        if not self.has_l1:
            return gradient
        subgradient = np.empty(theta.shape)
        shortest_subgradient(theta, gradient, self.penalty.l1, subgradient)
        return subgradient

    def diagonal(self, point: Point, scaling: Scaling | None = None) -> np.ndarray:
        """The centred Hessian's diagonal, if rows count as in `scaling`; 1 in place of 0."""
        diagonal = self.penalty.l2.copy()
        diagonal[:-1] += point.curvature * (scaling or self.data.scaling).spread
        diagonal[-1] = point.curvature
        diagonal += diagonal < 1e-300
        return diagonal

    def scaling_at(self, theta: np.ndarray) -> Scaling:
        """Rows count by their curvature, so an outlier whose loss is spent sets no scale."""
        data = self.data
        moments = self.design.sum_over_rows(curvature_moments, data.family, theta)
        if not moments.weight > 1e-300:
            return data.scaling
        return Scaling(*centre_and_spread(moments, data.fit_intercept, self.design.is_sparse))

    def of_columns(self, columns: np.ndarray) -> "Problem":
        l1, l2 = (strength[columns] for strength in self.penalty)
        return Problem(self.data.of_columns(columns), l1, l2, self.every)

    def sample(self, every: int) -> "Problem":
        """On one row in `every`. Where each pass has a toll, those rows are fetched."""
        l1, l2 = (strength[:-1] for strength in self.penalty)
        if not self.design.pass_overhead:
            return Problem(self.data, l1, l2, every)
        rows = self.design.sample(every)
        weight = np.ones(len(rows.y)) if rows.weight is None else rows.weight
        rows = replace(rows, weight=weight * (self.data.weight / (weight.sum() or 1.0)))
        return Problem(self.data._replace(design=LocalDesign.of(rows)), l1, l2)


def inner(left: np.ndarray, right: np.ndarray) -> float:
    """Σ left·right. A long one would wake the BLAS threads, which then spin beside ours."""
    return float(np.vdot(left, right) if left.size < 8000 else np.einsum("kp,kp", left, right))
