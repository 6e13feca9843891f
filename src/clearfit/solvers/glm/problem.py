"""The objective Σ weight·log loss + Σ l1·|w| + Σ l2·w²/2, in standardised coordinates.

Solvers work on θ, of shape (outputs, columns + 1): each coefficient times its column's scale, and
last the score of an average row. Two classes have one output, and more have one each.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.kernels.linear.log_loss import log_loss_sums, sampled_rows
from clearfit.maths.penalties import Penalty
from clearfit.solvers.design import Design, Rows, add
from clearfit.solvers.moments import Moments, block_column_moments, column_moments
from clearfit.solvers.scaling import centre_and_spread

# A class with no weight starts with this share, which is as good as its optimum at zero.
_ABSENT_SHARE = 1e-14
_ROWS_TO_SCALE_BY, _USUAL_ROWS = 2048, 12


class Data(NamedTuple):
    """A design whose y holds class numbers, and what every fit to it needs to know.

    `spread` is each column's mean square about its `centre`, or 0 if the column tells nothing.
    `usual_spread` is that of so few rows that they seldom hold an outlier.
    """

    design: Design
    fit_intercept: bool
    class_weights: np.ndarray
    lightest: float
    centre: np.ndarray
    spread: np.ndarray
    deviation: np.ndarray
    usual_spread: np.ndarray


def _survey(rows: Rows, n_classes: int, every: int) -> tuple[np.ndarray, float, Moments, Moments]:
    """Each class's weight, the lightest row's, and the moments of one row in `every` and a few."""
    totals = np.bincount(rows.y, rows.weight, n_classes).astype(np.float64)
    weight = np.ones(1) if rows.weight is None else rows.weight
    sample = rows if every == 1 else rows.take(sampled_rows(len(rows.y), every))
    few = rows.take(np.arange(0, len(rows.y), len(rows.y) // _USUAL_ROWS + 1))._replace(weight=None)
    lightest = weight.min(initial=np.inf, where=weight > 0)
    return totals, lightest, block_column_moments(sample), block_column_moments(few)


def measure(design: Design, n_classes: int, fit_intercept: bool, exact: bool = True) -> Data:
    """If it is `exact`, this raises for NaN or infinity in X; if not, the first pass may."""
    every = design.n_rows // _ROWS_TO_SCALE_BY
    if exact or every < 8 or design.is_sparse:
        every = 1
    totals, lightest, parts, few = zip(*design.map_rows(_survey, n_classes, every), strict=True)
    class_weights, moments = np.sum(totals, axis=0), functools.reduce(add, parts)
    if np.count_nonzero(class_weights) < 2:
        raise InputError("Only one class is left among the rows to fit that have any weight.")
    # A sample is enough to scale steps by, unless it lacks some rare column altogether.
    if every > 1 and not moments.varies.all():
        moments = column_moments(design)
    centre, spread = centre_and_spread(moments, fit_intercept, design.is_sparse)
    _, usual = centre_and_spread(functools.reduce(add, few), fit_intercept, design.is_sparse)
    return Data(
        design, fit_intercept, class_weights, min(lightest), centre, spread, moments.scale, usual
    )


@dataclass(slots=True)
class Point:
    """The objective at θ, and the derivatives of all but its L1 term.

    A point that `is_predicted` was never visited: its value comes from the quadratic model at the
    point before, whose gradient it keeps.
    """

    theta: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: Any = None
    is_predicted: bool = False


@functools.cache
def _pairs(outputs: int) -> tuple[np.ndarray, np.ndarray]:
    return np.triu_indices(outputs)


class Problem:
    """`l1` and `l2` hold one strength per column, in the user's units."""

    def __init__(self, data: Data, l1: Any = 0.0, l2: Any = 0.0) -> None:
        self.data, self.design = data, data.design
        self.weight = float(data.class_weights.sum())
        n_columns, n_classes = len(data.centre), len(data.class_weights)
        self.outputs = 1 if n_classes == 2 else n_classes
        self.columns = np.arange(n_columns)
        # A coordinate with an inverse scale of 0 stays at 0.
        live = data.spread > 0
        self.inverse_scale = inverse = np.empty(n_columns + 1)
        inverse[:-1] = live / np.sqrt(data.spread + l2 / self.weight + ~live)
        inverse[-1] = data.fit_intercept
        strengths = np.zeros((2, n_columns + 1))
        strengths[0, :-1], strengths[1, :-1] = l1, l2
        self.penalty = Penalty(strengths[0] * inverse, strengths[1] * inverse * inverse)
        self.strengths = Penalty(*strengths[:, :-1])
        self._is_shifted = bool(data.centre.any())
        self.has_l1 = bool(self.penalty.l1.any())
        self._has_l2 = bool(self.penalty.l2.any())
        self.is_penalised = self.has_l1 or self._has_l2
        self.least_curvature = self.penalty.l2 + (inverse == 0)
        # A fit may stop at this value; one is set where the objective has no least value.
        self.floor = -1.0

    def coefficients(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients (outputs, columns) and intercepts, in the user's units."""
        coef = theta[:, :-1] * self.inverse_scale[:-1]
        at_centre = np.einsum("kp,p", coef, self.data.centre) if self._is_shifted else 0.0
        return coef, theta[:, -1] - at_centre

    def theta_of(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        inverse = self.inverse_scale
        raw = np.column_stack([coef, intercept + np.einsum("kp,p", coef, self.data.centre)])
        theta = np.divide(raw, inverse, out=np.zeros(raw.shape), where=inverse > 0)
        if self.outputs > 1:
            theta -= theta.mean(axis=0) * (self.penalty.l1 == 0)
        return theta

    def null(self) -> tuple[np.ndarray, float]:
        """The best θ that ignores the columns, and its objective."""
        totals = self.data.class_weights
        theta = np.zeros((self.outputs, len(self.inverse_scale)))
        if not self.data.fit_intercept:
            return theta, self.weight * np.log(len(totals))
        logs = np.log(np.maximum(totals / self.weight, _ABSENT_SHARE))
        theta[:, -1] = logs[1] - logs[0] if self.outputs == 1 else logs - logs.mean()
        return theta, -float(totals @ logs)

    def evaluate(self, theta: np.ndarray, every: int = 1, columns: Any = None) -> Point:
        """One pass over the rows, or over one in `every` of them, scaled up to stand for all.

        Given ascending `columns`, it includes the Hessian of their coordinates and the intercept's,
        output after output. Only its upper triangle is to be read.
        """
        centre, inverse = self.data.centre, self.inverse_scale
        whole = columns is None or len(columns) == len(centre)
        totals, sums, *blocks = self.design.sum_over_rows(
            log_loss_sums,
            *self.coefficients(theta),
            every,
            columns,
            centre if whole else centre[columns],
        )
        gradient = np.empty(theta.shape)
        np.multiply(totals[2:], inverse[-1], out=gradient[:, -1])
        shifted = sums - totals[2:, None] * centre if self._is_shifted else sums
        np.multiply(shifted, inverse[:-1], out=gradient[:, :-1])
        factor = 1.0
        if every > 1 and totals[0] > 0:
            factor = self.weight / totals[0]
            gradient *= factor
        value = factor * totals[1]
        if self._has_l2:
            shrinking = self.penalty.l2 * theta
            gradient += shrinking
            value += 0.5 * inner(shrinking, theta)
        if self.has_l1:
            value += np.einsum("kp,p->", np.abs(theta), self.penalty.l1)
        point = Point(theta, float(value), gradient)
        if not point.value < np.inf:
            # This names any NaN or infinity in X. If there is none, the step was just too long.
            column_moments(self.design)
        if blocks:
            places = slice(None) if whole else np.append(columns, len(centre))
            point.hessian = self._assemble(blocks[0], places, factor)
        return point

    def _assemble(self, blocks: np.ndarray, places: Any, factor: float) -> np.ndarray:
        inverse, diagonal = self.inverse_scale[places], self.least_curvature[places]
        size, outputs = len(inverse), self.outputs
        blocks = blocks * (factor * inverse)
        blocks *= inverse[:, None]
        if outputs == 1:
            hessian = np.ascontiguousarray(blocks[0])
        else:
            blocks = symmetric(blocks)
            hessian = np.zeros((outputs, size, outputs, size))
            first, second = _pairs(outputs)
            hessian[first, :, second, :] = blocks
            hessian = hessian.reshape(outputs * size, -1)
        hessian.ravel()[:: len(hessian) + 1].reshape(outputs, size)[...] += diagonal
        return hessian

    def fix_common_shift(self, hessian: np.ndarray, places: Any = slice(None)) -> None:
        """Adding the same to every class's score changes nothing; this makes such steps cost.

        An L1 term does prefer some shifts, so its coordinates are left alone.
        """
        if self.outputs > 1:
            free = np.flatnonzero(self.penalty.l1[places] == 0)
            size = len(hessian) // self.outputs
            typical = hessian.diagonal().reshape(self.outputs, size).mean(axis=0)[free]
            blocks = hessian.reshape(self.outputs, size, self.outputs, size)
            blocks[:, free, :, free] += (typical / self.outputs)[:, None, None]

    def diagonal_curvature(self, value: float) -> np.ndarray:
        """A guess at the Hessian's diagonal, the same for every output, given the objective."""
        # A row's curvatures add up to about its loss.
        per_row = min(value / self.weight, 0.5) / max(self.outputs, 2)
        return per_row * self.weight * self.mean_squares + self.least_curvature

    @functools.cached_property
    def mean_squares(self) -> np.ndarray:
        """Of each standardised column, and of the intercept's."""
        return np.append(self.data.spread, 1.0) * self.inverse_scale**2

    @functools.cached_property
    def inflation(self) -> np.ndarray:
        """Each column's spread over its usual one: vast, beside a code such as 99999999.

        Usual values that are too small to overcome the penalty do not count.
        """
        (l1, l2), usual = self.strengths, self.data.usual_spread
        felt = usual + l2 / self.weight + (l1 / self.weight) ** 2
        return self.data.spread / np.where(usual > 0, felt, np.inf)

    def of_columns(self, columns: np.ndarray) -> "Problem":
        """The problem in some of the columns, which are copied. They keep their coordinates."""
        data = self.data._replace(
            design=self.design.of_columns(columns),
            centre=self.data.centre[columns],
            spread=self.data.spread[columns],
            usual_spread=self.data.usual_spread[columns],
        )
        return Problem(data, *(strength[columns] for strength in self.strengths))


def symmetric(upper: np.ndarray) -> np.ndarray:
    """Whole matrices from their upper triangles."""
    return np.where(np.tri(upper.shape[-1], dtype=bool), upper.mT, upper)


def inner(left: np.ndarray, right: np.ndarray) -> float:
    """Σ left·right. A long one would wake the BLAS threads, which then spin beside ours."""
    return np.vdot(left, right) if left.size < 8000 else np.einsum("kp,kp", left, right)
