"""What a fit must know about its rows before it starts: their loss, weight and scale."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from clearfit.errors import InputError
from clearfit.kernels.glm.sums import Family, derivatives, sampled_rows
from clearfit.kernels.glm.vectors import shift_intercepts
from clearfit.kernels.linear.predict import predict_rows
from clearfit.maths.losses import (
    GammaLoss,
    IdentityLink,
    LogLoss,
    Loss,
    PoissonLoss,
    SoftmaxLoss,
    SquaredError,
    TweedieLoss,
)
from clearfit.solvers.design import Design, Rows, add
from clearfit.solvers.glm.plan import Shape
from clearfit.solvers.moments import Moments, block_column_moments, column_moments
from clearfit.solvers.scaling import centre_and_spread

# The best score for a class or a count that never occurs is −∞. It gets the logarithm of this.
ABSENT_SHARE = 1e-14
# The spread of a column is then known to a few percent, which is plenty to scale steps by.
_ROWS_TO_SCALE_BY = 2048


class Scaling(NamedTuple):
    """Each column's `centre`, and its mean square about that.

    Steps are worked out in centred coordinates, where the last entry of θ is the score at the
    centre. The intercept is then nearly independent of the coefficients.
    """

    centre: np.ndarray
    spread: np.ndarray

    def shifted(self, theta: np.ndarray, sign: float) -> np.ndarray:
        """In place: θ or a step into centred coordinates for a `sign` of 1, and back for −1."""
        shift_intercepts(theta, self.centre, float(sign))
        return theta


class Data(NamedTuple):
    """A design with its loss, and what every fit to it needs to know.

    A column whose `scaling.spread` is 0 tells nothing. `deviation` is what standardising divides
    by. `null` holds intercepts that ignore the columns, and `is_constant` says that no model does
    better. Below `resolution`, an objective is mostly rounding. `lightest` is the least weight of
    a row that has any, and `present` marks the classes that have some.
    """

    design: Design
    family: Family
    fit_intercept: bool
    weight: float
    lightest: float
    scaling: Scaling
    deviation: np.ndarray
    null: np.ndarray
    is_constant: bool
    resolution: float
    present: np.ndarray
    has_offset: bool

    def shape(self, every: int = 1) -> Shape:
        """Of one row in `every`."""
        design = self.design
        rows, entries = -(-design.n_rows // every), design.n_entries // every
        outputs = len(self.null)
        return Shape(
            rows,
            design.n_columns,
            entries,
            outputs,
            design.is_sparse,
            design.pass_overhead,
            every > 1,
        )

    def of_columns(self, columns: np.ndarray) -> "Data":
        """Some of the columns, in ascending order. They are copied."""
        return self._replace(
            design=self.design.of_columns(columns),
            scaling=Scaling(*(values[columns] for values in self.scaling)),
            deviation=self.deviation[columns],
        )

    def model(self, theta: np.ndarray) -> np.ndarray:
        """θ with a row for each class, if some class is absent from a multinomial fit."""
        if self.family.outputs is None:
            return theta
        model = np.zeros((len(self.present), theta.shape[1]))
        model[self.present] = theta
        model[~self.present, -1] = np.log(ABSENT_SHARE)
        return model

    def theta(self, model: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(model if self.family.outputs is None else model[self.present])


def power_of(loss: Loss | SoftmaxLoss) -> float | None:
    """The Tweedie power of a loss, or None for that of a classifier."""
    if isinstance(loss, IdentityLink):
        return power_of(loss.loss)
    if isinstance(loss, TweedieLoss):
        return loss.power
    powers: dict[type, float] = {SquaredError: 0.0, PoissonLoss: 1.0, GammaLoss: 2.0}
    return powers.get(type(loss))


def _check_range(rows: Rows, power: float) -> None:
    outside = rows.y <= 0 if power >= 2 else rows.y < 0
    if power > 0 and outside.any():
        row = int(outside.argmax())
        raise InputError(
            f"Some values of y are out of the valid range of the loss: y is {rows.y[row]:g} in row "
            f"{rows.start + row}, and must be {'above 0' if power >= 2 else '0 or more'}."
        )


@np.errstate(over="ignore")
def _survey(
    rows: Rows, loss: Loss | SoftmaxLoss, n_classes: int, every: int
) -> tuple[np.ndarray, float, Moments]:
    """Totals, the lightest row's weight, and the moments of one row in `every`.

    The totals are each class's weight or Σ weight·(1, y, |y|), and then Σ weight·mean(offset).
    """
    weight = rows.weight

    def summed(values: np.ndarray) -> float:
        return values.sum() if weight is None else np.einsum("i,i", weight, values)

    if n_classes:
        totals = list(np.bincount(rows.y, weight, n_classes))
    else:
        _check_range(rows, power_of(loss) or 0.0)
        totals = [len(rows.y) if weight is None else weight.sum()]
        totals += [summed(rows.y), summed(np.abs(rows.y))]
    has_offset = rows.offset is not None and not isinstance(loss, SoftmaxLoss)
    totals.append(summed(loss.mean(rows.offset)) if has_offset else np.nan)  # type: ignore[union-attr]
    sample = rows if every == 1 else rows.take(sampled_rows(len(rows.y), every))
    lightest = 1.0 if weight is None else weight.min(initial=np.inf, where=weight > 0)
    return np.array(totals, np.float64), lightest, block_column_moments(sample)


def measure(
    design: Design, loss: Loss | int, fit_intercept: bool = True, exact: bool = True
) -> Data:
    """`loss` is that of a numeric y, or else the number of classes that y numbers.

    If it is `exact`, this raises for NaN or infinity in X; if not, the first pass does.
    """
    n_classes = loss if isinstance(loss, int) else 0
    formula = loss if not isinstance(loss, int) else LogLoss() if loss == 2 else SoftmaxLoss()
    every = design.n_rows // _ROWS_TO_SCALE_BY
    if exact or every < 4 or design.is_sparse:
        every = 1
    parts = design.map_rows(_survey, formula, n_classes, every)
    totals: np.ndarray = reduce(add, (part[0] for part in parts))
    moments = reduce(add, (part[2] for part in parts))
    # A sample is enough to scale steps by, unless it lacks some rare column altogether.
    if every > 1 and not moments.varies.all():
        moments = column_moments(design)
    weight = float(totals[:n_classes].sum() if n_classes else totals[0])
    if not weight > 0:
        raise InputError("Every sample_weight is zero in the rows to fit.")
    shares, present = totals / weight, totals[:n_classes] > 0
    family, resolution = Family(formula), 0.0
    if isinstance(formula, SoftmaxLoss):
        # Only an intercept can make a class impossible, so without one it is fitted like the rest.
        present |= not fit_intercept
        null = np.log(np.where(shares > 0, shares, 1.0)[:-1][present])
        null, is_constant = null - null.mean(), present.sum() < 2
        if not present.all():
            family = Family(formula, outputs=np.maximum(present.cumsum() - 1, 0))
    elif n_classes:
        logs = np.log(np.where(present, shares[:2], ABSENT_SHARE))
        null, is_constant = np.diff(logs), not present.all()
    else:
        power, (_, mean, size, _) = power_of(formula) or 0.0, shares
        is_squared = isinstance(formula, SquaredError)
        is_constant = size == 0 and not is_squared
        size = size or ABSENT_SHARE
        null = formula.link(np.array([mean if is_squared or mean > 0 else size]))
        is_convex = is_squared or (1 <= power <= 2 and not isinstance(formula, IdentityLink))
        family = Family(formula, expected=not is_convex)
        # A deviance is a difference of terms of this size, and a squared error has none.
        resolution = weight * size ** (2 - power) * (1e-18 if is_squared else 1e-6)
    has_offset = not np.isnan(shares[-1])
    if has_offset and not isinstance(formula, SoftmaxLoss):
        null = null - formula.link(shares[-1:])
    return Data(
        design,
        family,
        fit_intercept,
        weight,
        min(part[1] for part in parts),
        Scaling(*centre_and_spread(moments, fit_intercept, design.is_sparse)),
        moments.scale,
        null * fit_intercept,
        bool(is_constant and fit_intercept),
        resolution,
        present,
        has_offset,
    )


def row_scores(rows: Rows, theta: np.ndarray) -> np.ndarray:
    """θ·(x, 1) without the offset: (rows, outputs)."""
    return predict_rows(rows.X, np.ascontiguousarray(theta[:, :-1]), theta[:, -1].copy())[0]


def row_derivatives(rows: Rows, family: Family, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's gradient (rows, outputs) and mean curvature, before its weight; 0 without one."""
    scores = row_scores(rows, theta)
    counted = np.ones((len(scores), 1), bool) if rows.weight is None else rows.weight[:, None] > 0
    scores = np.where(counted, scores if rows.offset is None else scores + rows.offset[:, None], 1)
    if isinstance(family.loss, SoftmaxLoss):
        own = np.arange(len(scores)), rows.y if family.outputs is None else family.outputs[rows.y]
        gradient = special.softmax(scores, axis=1)
        curvature, share = gradient * (1 - gradient), gradient[own]
        gradient[own] = 0.0
        gradient[own] = -gradient.sum(axis=1)
        curvature[own] = -share * gradient[own]
    else:
        _, gradient, curvature = derivatives(family.loss, scores, rows.y[:, None], family.expected)
    return gradient * counted, (curvature * counted).mean(axis=1)


def row_curvatures(rows: Rows, family: Family, theta: np.ndarray) -> np.ndarray:
    """What the Hessian needs of each row: its curvature, or under a softmax its probabilities."""
    if isinstance(family.loss, SoftmaxLoss):
        coef, intercept = np.ascontiguousarray(theta[:, :-1]), theta[:, -1].copy()
        return predict_rows(rows.X, coef, intercept, shares=True)[0]
    return row_derivatives(rows, family, theta)[1]


def curvature_moments(rows: Rows, family: Family, theta: np.ndarray) -> Moments:
    """The columns' moments when each row counts by its curvature at θ."""
    curvature = row_derivatives(rows, family, theta)[1]
    weight = curvature if rows.weight is None else curvature * rows.weight
    return block_column_moments(replace(rows, weight=weight))
