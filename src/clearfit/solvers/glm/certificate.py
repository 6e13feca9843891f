"""The one test of convergence: a duality gap, measured on the rows themselves.

Any residuals u, one for each row and output, give a lower bound on the objective (Fenchel duality):

    f(θ) − min f ≤ Σᵢ [ℓᵢ(zᵢ) + ℓᵢ*(uᵢ) − uᵢzᵢ] + Σⱼ [Pⱼ(wⱼ) + Pⱼ*(tⱼ) − tⱼwⱼ],   t = −Xᵀu,

for the scores z, each row's loss ℓ and each column's penalty P. It is finite only if tⱼ = 0 for the
intercept and every unpenalised column, and |tⱼ| ≤ l1ⱼ where there is no L2 term.

The residuals taken are the rows' gradients after a linearised Newton step, u = ℓ′ + h·δ, where the
step moves a row's score by δ. While |δ| ≤ ½, a row's bracket is at most h·δ² for the logistic,
softmax, Poisson, gamma and Tweedie losses, since their curvature changes by no more than e^|δ|. A
step that moves some row further proves nothing. That is how an outlier shows, whose fading
curvature hides what the other rows could gain.

The bound holds whatever the step, so it may use few columns and few rows. A better step only makes
it tighter. For a loss that is not convex, it shows that θ is a stationary point.
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.kernels.glm.sums import CURVATURE, FAR, LOSS, Family, product_sums
from clearfit.maths.losses import IdentityLink, SquaredError
from clearfit.maths.penalties import Penalty
from clearfit.solvers.design import Rows
from clearfit.solvers.glm.data import Scaling, row_derivatives
from clearfit.solvers.glm.hessian import Hessian
from clearfit.solvers.glm.problem import Point, Problem

_CHUNK_ENTRIES = 1 << 18


class Witness(NamedTuple):
    """The step to prove with is `start`, corrected by Newton's rule on the columns of `hessian`.

    `start` is in centred coordinates. `rounding` is that of `rounding_errors`, if it is known.
    """

    hessian: Hessian
    start: np.ndarray | None = None
    rounding: np.ndarray | None = None


class Proof(NamedTuple):
    """The gap as a share of the objective; and the step's end, if its objective is known."""

    gap: float
    theta: np.ndarray
    value: float


def prove(problem: Problem, point: Point, witness: Witness, wanted: float) -> Proof:
    """Bound the objective's excess at `point`. No effort goes into a gap below `wanted`."""
    hessian, start, rounding = witness
    scaling, theta, (l1, l2) = hessian.scaling, point.theta, problem.penalty
    gradient = problem.centred(point.gradient, scaling)
    kinks = l1 * np.sign(theta) if problem.has_l1 else 0.0
    left = gradient + kinks
    if start is None:
        step = -hessian.solve(left)
    else:
        step = start - hessian.solve(left + problem.hessian_operator(theta, scaling)(start))
    # The rows of a sample make up for all the others, and so move further.
    move = scaling.shifted(step * hessian.sample_factor, -1)
    totals, bent = problem.design.sum_over_rows(
        product_sums, problem.data.family, theta, move, hessian.every
    )
    end = theta + move
    value = totals[LOSS] + problem.penalty_at(end) if hessian.every == 1 else np.inf
    # Under an identity link a score has units, and no move is far in itself.
    if totals[FAR] and not isinstance(problem.data.family.loss, (SquaredError, IdentityLink)):
        return Proof(np.inf, end, value)

    pull = l2 * theta - gradient - problem.centred(bent, scaling)
    aimed_at = l2 * (theta + step) + kinks
    if hessian.factor.is_sound:
        # What a sound factor leaves over is rounding, which a slightly different step would remove.
        places = hessian.places
        pull[:, places] = np.where(hessian.factor.free, aimed_at[:, places], pull[:, places])
    gap = _gap(problem, point, pull, totals[CURVATURE])
    if gap > wanted and (rounding is not None or not hessian.factor.is_sound):
        if rounding is None:
            rounding = rounding_errors(problem, theta, scaling)
        pull = aimed_at + Penalty(1.0).prox(pull - aimed_at, rounding)
        gap = _gap(problem, point, pull, totals[CURVATURE])
    return Proof(gap, end, value)


def _gap(problem: Problem, point: Point, pull: np.ndarray, rows_term: float) -> float:
    gap = duality_gap(problem.penalty, point.theta, pull, point.loss, point.value, rows_term)
    return float(gap) / problem.size(point)


@np.errstate(over="ignore", invalid="ignore")
def duality_gap(
    penalty: Penalty, theta: np.ndarray, pull: np.ndarray, loss: Any, value: Any, rows: Any
) -> Any:
    """The bound for t = `pull`, with the residuals shrunk until no L1 term is exceeded.

    `rows` bounds the rows' brackets. By convexity, shrinking the residuals by a share s adds at
    most s times the loss to them. `value` is the objective. All may have a first axis of models.
    """
    l1, l2 = penalty
    sizes, is_hard = np.abs(pull), l2 == 0
    shares = np.divide(l1, sizes, out=np.ones(pull.shape), where=(sizes > l1) & is_hard)
    kept = shares.min(axis=(-2, -1), initial=1.0)
    gap = rows + (1 - kept) * loss + (value - loss) - kept * _inner(pull, theta)
    if not is_hard.all():
        excess = np.maximum(kept[..., None, None] * sizes - l1, 0.0)
        gap += 0.5 * _inner(excess * (~is_hard / np.maximum(l2, 1e-300)), excess)
    # This turns NaN into infinity.
    return np.fmin(gap, np.inf)


def _inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("...kp,...kp", left, right)


def rounding_errors(problem: Problem, theta: np.ndarray, scaling: Scaling) -> np.ndarray:
    """How far rounding alone may put each entry of the centred gradient off.

    An error that small is what a change in the last digits of X would bring about.
    """
    sizes = problem.design.sum_over_rows(_term_sizes, problem.data.family, theta)
    sizes[:, :-1] += sizes[:, -1:] * np.abs(scaling.centre)
    # The errors of a long sum add up like a random walk; this allows five times that.
    return sizes * (1e-14 + 1e-15 * problem.design.n_rows**0.5)


def _term_sizes(rows: Rows, family: Family, theta: np.ndarray) -> np.ndarray:
    """Σ |gradient|·|(x, 1)|."""
    sizes = np.zeros(theta.shape)
    is_dense = isinstance(rows.X, np.ndarray)
    for chunk in rows.chunks(_CHUNK_ENTRIES // rows.X.shape[1] + 64) if is_dense else [rows]:
        pulls = np.abs(row_derivatives(chunk, family, theta)[0]).T
        pulls = pulls if chunk.weight is None else pulls * chunk.weight
        sizes[:, :-1] += pulls @ abs(chunk.X)
        sizes[:, -1] += pulls.sum(axis=1)
    return sizes
