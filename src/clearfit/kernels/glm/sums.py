"""One pass over the rows: a loss with its gradient and Hessian, or the Hessian times a vector.

θ is (outputs, columns + 1), with the intercepts last. A row's scores are θ·(x, 1) + offset.
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.kernels.compile import inlined, kernel, routine
from clearfit.kernels.cpu import aligned_zeros, padded
from clearfit.kernels.formulas import one_of
from clearfit.kernels.glm.curvature import NO_CURVATURE, add_curvature, new_curvature
from clearfit.kernels.linear.layout import frozen
from clearfit.kernels.linear.tables import by_rank, table_of
from clearfit.kernels.linear.tiles import (
    advance,
    arrange,
    restore,
    start_scores,
    tile_rows,
    zero_sums,
)
from clearfit.kernels.softmax import softmax
from clearfit.kernels.vectors import (
    lane_numbers,
    lanes,
    load,
    load_as,
    pointer,
    splat,
    store,
    total,
)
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

# The totals of a pass: Σ weight, Σ weight·loss and Σ h, where h is weight·curvature. Along a
# direction that moves the scores by δ, CURVATURE is Σ h·δ², and FAR counts the rows with h > 0
# and |δ| > ½. Then come the sums for each intercept.
WEIGHT, LOSS, CURVATURE, FAR, INTERCEPTS = range(5)
# A product starts from θ, or from the rows' known curvatures.
_GRADIENT, _PRODUCT, _KNOWN_PRODUCT = range(3)
_SOFTMAX = SoftmaxLoss()
_ABSENT = frozen(np.zeros(0))
# Deep enough that the Hessian is not read and written more often than it is added to.
_HESSIAN_TILE = 64


class Family(NamedTuple):
    """A loss as a pass takes it. Under `SoftmaxLoss`, y holds class numbers.

    With `expected`, a row's curvature is its mean over the targets that the model expects (Fisher
    scoring), which is never negative. `outputs` maps class numbers to outputs, if they differ.
    """

    loss: Loss | SoftmaxLoss
    expected: bool = False
    outputs: np.ndarray | None = None


_POWERS: list[Any] = [PoissonLoss(), GammaLoss(), TweedieLoss()]
_LOSSES = [LogLoss(), SquaredError(), *_POWERS, *map(IdentityLink, _POWERS)]


_NUMBERS = {
    (type(loss), type(getattr(loss, "loss", loss))): number for number, loss in enumerate(_LOSSES)
}


def _encoded(family: Family) -> tuple[int, float, float]:
    """The loss's number, its power and `expected`. One compiled kernel so serves every loss."""
    inner = getattr(family.loss, "loss", family.loss)
    is_softmax = isinstance(family.loss, SoftmaxLoss)
    number = -1 if is_softmax else _NUMBERS[type(family.loss), type(inner)]
    return number, float(getattr(inner, "power", 0)), float(family.expected)


def _with_power(loss: Any, power: Any) -> Any:
    if isinstance(loss, IdentityLink):
        return IdentityLink(_with_power(loss.loss, power))
    return TweedieLoss(power) if isinstance(loss, TweedieLoss) else loss


def derivatives(loss: Any, score: Any, target: Any, expected: Any) -> tuple[Any, Any, Any]:
    """The loss, its gradient and its curvature, in NumPy as in a kernel."""
    is_canonical = isinstance(loss, (LogLoss, SquaredError, PoissonLoss))
    usual = target if is_canonical else np.where(expected != 0, loss.mean(score), target)
    return loss.value(score, target), loss.gradient(score, target), loss.curvature(score, usual)


_derivatives = one_of(
    _LOSSES,
    lambda loss, z, y, power, expected: derivatives(_with_power(loss, power), z, y, expected),
)


@inlined
def _row_weights(weight: Any, first: int, left: int) -> Any:
    """One vector of weights, with zeros past the tile's end."""
    if len(weight):
        return load(weight, first, left)
    return np.where(lane_numbers(weight) < left, splat(weight, 1.0), 0.0)


@routine
def _single_link(rows: Any, family: Any, first: int, count: int, mode: int, space: Any) -> None:
    """Replaces each score by its weighted gradient or by h·δ, fills `h`, and adds to `totals`."""
    targets, weights, offsets = rows
    number, power, expected = family
    scores, moves, _, h, totals = space
    mass = loss = bend = far = pull = splat(scores, 0.0)
    for at in range(0, count, lanes(scores)):
        score, target = load(scores, at), load_as(scores, targets, first + at, count - at)
        weight = _row_weights(weights, first + at, count - at)
        move = np.where(weight > 0, load(moves, at), 0.0)
        if mode == _KNOWN_PRODUCT:
            value, gradient, curvature = move, move, score
        else:
            if len(offsets):
                score += load(offsets, first + at, count - at)
            # A row without weight must not overflow, yet a NaN in it must show.
            score = np.where(weight > 0, score, 1.0 + 0.0 * score)
            value, gradient, curvature = _derivatives(number, (score, target, power, expected))
        curvature *= weight
        if mode == _GRADIENT:
            gradient *= weight
            store(h, at, curvature)
            bend += curvature
        else:
            gradient = curvature * move
        if mode == _PRODUCT:
            bend += gradient * move
            far += np.where((curvature > 0) & (abs(move) > 0.5), splat(scores, 1.0), 0.0)
            value = _derivatives(number, (score + move, target, power, expected))[0]
        store(scores, at, gradient)
        loss += weight * value
        mass += weight
        pull += gradient
    totals[WEIGHT] += total(mass)
    totals[LOSS] += total(loss)
    totals[CURVATURE] += total(bend)
    totals[FAR] += total(far)
    totals[INTERCEPTS] += total(pull)


@inlined
def _own(values: Any, classes: int, tile: int, code: Any) -> Any:
    own = load(values, 0)
    for k in range(1, classes):
        own = np.where(code == k, load(values, k * tile), own)
    return own


@inlined
def _to_shares(scores: Any, classes: int, tile: int, code: Any) -> Any:
    """Gives the loss and the other classes' share, which keep their digits when they are tiny."""
    loss = -_own(scores, classes, tile, code)
    loss += softmax(scores, scores, classes, tile)
    others = splat(scores, 0.0)
    for k in range(classes):
        others += np.where(code == k, 0.0, load(scores, k * tile))
    return np.where(others < 0.5, -np.log1p(-others), loss), others


@routine
def _softmax_link(rows: Any, family: Any, first: int, count: int, mode: int, space: Any) -> None:
    codes, weights, _ = rows
    scores, moves, moved, h, totals = space
    classes, tile = scores.shape
    mass = loss = bend = far = splat(scores, 0.0)
    for at in range(0, count, lanes(scores)):
        code = load_as(scores, codes, first + at, count - at)
        weight = _row_weights(weights, first + at, count - at)
        shares = pointer(scores, at)
        if mode == _PRODUCT:
            for place in range(at, classes * tile, tile):
                store(moved, place, load(scores, place) + load(moves, place))
        value = others = weight
        if mode != _KNOWN_PRODUCT:
            value, others = _to_shares(shares, classes, tile, code)
        if mode == _PRODUCT:
            value = _to_shares(pointer(moved, at), classes, tile, code)[0]
        loss += weight * value
        mass += weight
        own = mean = splat(scores, 0.0)
        if mode != _GRADIENT:
            own = _own(pointer(moves, at), classes, tile, code)
            for k in range(classes):
                mean += load(shares, k * tile) * (load(moves, k * tile + at) - own)
        pair = 0
        for k in range(classes):
            share = load(shares, k * tile)
            if mode == _GRADIENT:
                gradient = weight * np.where(code == k, -others, _SOFTMAX.gradient(share, 0.0))
                curvature = np.where(code == k, share * others, _SOFTMAX.curvature(share, 0.0))
                bend += weight * curvature
                if len(h) > 1:
                    store(h, pair * tile + at, weight * curvature)
                    for other in range(1, classes - k):
                        coupling = -weight * share * load(shares, (k + other) * tile)
                        store(h, (pair + other) * tile + at, coupling)
                    pair += classes - k
            else:
                move = load(moves, k * tile + at) - own - mean
                gradient = weight * share * move
                bend += gradient * move
                far += np.where((weight * share > 0) & (abs(move) > 0.5), splat(scores, 1.0), 0.0)
            store(shares, k * tile, gradient)
    for k in range(classes):
        pull = splat(scores, 0.0)
        for at in range(0, count, lanes(scores)):
            pull += load(scores, k * tile + at)
        totals[INTERCEPTS + k] += total(pull)
    totals[WEIGHT] += total(mass)
    totals[LOSS] += total(loss)
    totals[CURVATURE] += total(bend)
    totals[FAR] += total(far)


# A routine is compiled once for every kind of table, but `by_rank` can only choose among functions.
_link = by_rank(
    inlined(lambda *arguments: _single_link(*arguments)),
    inlined(lambda *arguments: _softmax_link(*arguments)),
)


@kernel
def _sweep(
    table: Any, rows: Any, family: Any, models: Any, every: int, mode: int, space: Any, more: Any
) -> None:
    scratch, sums, curvature, known, pulls = more
    scores, moves, _, h, _ = space
    tile, before, waiting = scores.shape[1], 0, 0
    # A last turn without rows pulls back the last tile.
    for first in range(0, table.n_rows + tile * every, tile * every):
        count = max(min(tile, table.n_rows - first), 0)
        if len(known):
            for output in range(len(scores)):
                for row in range(count):
                    scores[output, row] = known[(first + row) * len(scores) + output]
        for which in range(1 if len(known) else 0, 1 if mode == _GRADIENT else 2):
            (coef, intercept), out = models[which], moves if which else scores
            start_scores(out, intercept)
            advance(table, first, count, coef, out, scratch, (before, waiting, pulls, sums))
            waiting = 0
        if count == 0:
            break
        _link(sums)(rows, family, first, count, mode, space)
        before, waiting = first, count
        for at in range(0, scores.size, lanes(scores)):
            store(pulls, at, load(scores, at))
        if len(curvature.blocks):
            add_curvature(table)(table, first, count, h, curvature)


@inlined
def derive_rows(labels: Any, family: Any, scores: np.ndarray, h: np.ndarray, totals: Any) -> None:
    """Replaces one padded row of `scores` by the weighted gradients, and fills `h` and `totals`."""
    for at in range(len(totals)):
        totals[at] = 0.0
    _single_link(labels, family, 0, len(labels[0]), _GRADIENT, (scores, h, h, h, totals))


@kernel
def _at_scores(labels: Any, family: Any, scores: Any, h: np.ndarray, totals: np.ndarray) -> None:
    for at in range(len(scores)):
        derive_rows(labels, family, scores[at : at + 1], h[at : at + 1], totals[at])


def loss_at_scores(rows: Any, family: Family, scores: np.ndarray) -> tuple[np.ndarray, ...]:
    """From scores (models, rows): Σ weight·loss, and the weighted gradients and curvatures."""
    models, count = scores.shape
    room = aligned_zeros(2 * models * padded(count, np.float64), np.float64)
    (gradients, h), totals = room.reshape(2, models, -1), np.empty((models, INTERCEPTS + 1))
    gradients[:, :count] = scores
    _at_scores(*encoded_rows(rows, family), gradients, h, totals)
    return totals[:, LOSS], gradients[:, :count], h[:, :count]


def encoded_rows(rows: Any, family: Family) -> tuple[Any, Any]:
    """The labels and the loss, as the kernels take them."""
    return _labels(rows, family), _encoded(family)


def _labels(rows: Any, family: Family) -> tuple[np.ndarray, ...]:
    return (
        frozen(rows.y if family.outputs is None else family.outputs[rows.y]),
        _ABSENT if rows.weight is None else frozen(rows.weight),
        _ABSENT if rows.offset is None else frozen(rows.offset),
    )


def sampled_rows(n_rows: int, every: int) -> np.ndarray:
    """The positions of the rows that a pass reads: one run of them in `every`."""
    positions = np.arange(0, n_rows, _HESSIAN_TILE * every)[:, None] + np.arange(_HESSIAN_TILE)
    return positions[positions < n_rows]


def loss_sums(
    rows: Any,
    family: Family,
    theta: np.ndarray,
    every: int = 1,
    columns: np.ndarray | None = None,
    shift: np.ndarray | None = None,
) -> tuple[np.ndarray, ...]:
    """For a block of `Rows`: the totals, the gradient and, given `columns`, the Hessian's blocks.

    The blocks are those of these columns less `shift`, and of the intercept.
    """
    return _run(rows, family, [theta], every, _GRADIENT, columns, shift)


def product_sums(
    rows: Any, family: Family, theta: np.ndarray, direction: np.ndarray, every: int
) -> tuple[np.ndarray, ...]:
    """The totals, with LOSS at θ + direction, and the Hessian at θ times `direction`."""
    return _run(rows, family, [theta, direction], every, _PRODUCT)


def hessian_product(
    rows: Any, family: Family, at: np.ndarray, direction: np.ndarray, is_known: bool
) -> np.ndarray:
    """`at` is θ or, if `is_known`, every row's curvature; under a softmax, its probabilities."""
    if not is_known:
        return _run(rows, family, [at, direction], 1, _PRODUCT)[1]
    known = frozen(at[rows.start : rows.start + len(rows.y)].ravel())
    return _run(rows, family, [direction], 1, _KNOWN_PRODUCT, known=known)[1]


def _run(
    rows: Any,
    family: Family,
    thetas: list[np.ndarray],
    every: int,
    mode: int,
    columns: Any = None,
    shift: Any = None,
    known: np.ndarray = _ABSENT,
) -> tuple[np.ndarray, ...]:
    table, outputs = table_of(rows.X), len(thetas[0])
    tile = tile_rows(table, outputs, True) if columns is None and every == 1 else _HESSIAN_TILE
    curvature, h_rows = NO_CURVATURE, 1
    blocks: list[np.ndarray] = []
    if columns is not None:
        pairs = outputs * (outputs + 1) // 2
        curvature, *blocks = new_curvature(table, columns, shift, pairs, tile)
        h_rows = pairs + 7
    models = []
    for theta in thetas:
        arranged, scratch = arrange(table, theta[:, :-1], tile)
        models.append((arranged, theta[:, -1].copy()))
    sums, totals = zero_sums(arranged), np.zeros(INTERCEPTS + outputs)
    room = np.zeros((3 * outputs + h_rows, tile))
    scores, moves, moved = room[:outputs], room[outputs : 2 * outputs], room[2 * outputs :]
    _sweep(
        table,
        *encoded_rows(rows, family),
        (models[0], models[-1]),
        every,
        mode,
        (scores, moves, moved, room[3 * outputs :], totals),
        (scratch, sums, curvature, known, np.zeros_like(scores)),
    )
    if outputs == 1:
        # The sums have room to spare after the last column.
        gradient = sums[None, : table.n_columns + 1]
    else:
        gradient = np.empty(thetas[0].shape)
        gradient[:, :-1] = restore(table, sums, outputs)
    gradient[:, -1] = totals[INTERCEPTS:]
    return totals, gradient, *blocks
