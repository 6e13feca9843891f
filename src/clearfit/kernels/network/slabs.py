"""The last phase of a round: a share's slabs of weights get their gradient and are updated."""

from typing import Any

from clearfit.kernels.bfloat16 import PACKING_SIZE
from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.lookahead import as_queue, expect, fetch_now
from clearfit.kernels.network.backward import add_gradient
from clearfit.kernels.network.lookup import update_lookups
from clearfit.kernels.network.records import (
    ADAM,
    EVERYTHING,
    GRADIENT_ONLY,
    LOOKED_UP,
    Worker,
    panel_rows,
)
from clearfit.kernels.network.sparse import add_sparse_gradient
from clearfit.kernels.network.update import update
from clearfit.kernels.team import portion
from clearfit.kernels.vectors import lanes, load, pointer, store


@inlined
def _share_of(layer: Any, share: int, shares: int) -> tuple[int, int]:
    """The first row of a layer's weights that a share updates, and the row after its last."""
    first, end = portion((layer.inputs >> layer.granule_bits) + 1, share, shares)
    return first << layer.granule_bits, min(end << layer.granule_bits, layer.inputs + 1)


@routine
def _slab_gradient(
    task: Any,
    source: Any,
    turn: Any,
    depth: int,
    top: int,
    tall: int,
    slab: Any,
    share: int,
    scratch: Any,
) -> None:
    """Add up over the panels the gradient of `tall` rows of weights, from row `top`."""
    layout, layer = task[0].layout, task[0].layers[depth]
    stride, begun, queue = layer.stride, not turn.opens, as_queue(pointer(scratch, layout.queue))
    for part in range(layout.panels):
        first, count, width = panel_rows(turn.count, part, layout.panels, lanes(slab))
        if count <= 0:
            continue
        panel = pointer(task[0].work, part * layout.panel_size)
        if layer.partial >= 0:
            partial = pointer(panel, layer.partial + top * stride)
            for index in range(0, tall * stride, lanes(slab)):
                vector = load(partial, index)
                store(slab, index, vector + load(slab, index) if begun else vector)
        elif layer.given == EVERYTHING:
            rows, turned = pointer(task[0].order, turn.start + first), pointer(panel, layer.turned)
            totals = pointer(scratch, layer.zero_sums)
            add_sparse_gradient(source, rows, count, turned, stride, top, tall, slab, totals, begun)
        else:
            weights, packing = (
                pointer(task[0].parameters, 0),
                pointer(task[0].packing, share * PACKING_SIZE),
            )
            worker = Worker(
                weights, panel, width, scratch, scratch, queue, packing, share, layout.shares
            )
            add_gradient(layer, worker, count, top, tall, slab, begun)
        begun = True


@routine
def _expect_slab(task: Any, turn: Any, share: int, depth: int, done: int, queue: Any) -> None:
    """Queue what other shares' panels hold for this share's slab after `done` rows of a layer."""
    layout, layer = task[0].layout, task[0].layers[depth]
    top, end = _share_of(layer, share, layout.shares)
    top, tall = top + done, min(layer.slab, end - top - done)
    own_first, own_end = portion(layout.panels, share, layout.shares)
    for part in range(layout.panels):
        if own_first <= part < own_end:
            continue
        panel = pointer(task[0].work, part * layout.panel_size)
        width = panel_rows(turn.count, part, layout.panels, lanes(panel))[2]
        if layer.partial >= 0:
            expect(queue, pointer(panel, layer.partial + top * layer.stride), tall * layer.stride)
        else:
            expect(queue, pointer(panel, layer.below + top * width), tall * width)
            expect(queue, pointer(panel, layer.turned), 0 if done else width * layer.stride)


@routine
def update_slabs(task: Any, source: Any, rule: Any, turn: Any, share: int, scratch: Any) -> float:
    """Returns the penalty of the share's weights."""
    layout, layers, gradient, size = (
        task[0].layout,
        task[0].layers,
        task[0].gradient,
        len(task[0].parameters),
    )
    queue, is_team = as_queue(pointer(scratch, layout.queue)), layout.shares > 1
    updates, penalty = turn.closes and rule[0].kind != GRADIENT_ONLY, 0.0
    if is_team:
        _expect_slab(task, turn, share, 0, 0, queue)
        fetch_now(queue)
    for depth in range(len(layers)):
        layer = layers[depth]
        first, end = _share_of(layer, share, layout.shares)
        top = first
        while top < end:
            tall, offset = min(layer.slab, end - top), layer.weights + top * layer.stride
            if updates and layout.is_large:
                expect(queue, pointer(task[0].parameters, offset), tall * layer.stride)
                for moment in range(2 if rule[0].kind == ADAM else 1):
                    expect(
                        queue, pointer(task[0].state, moment * size + offset), tall * layer.stride
                    )
            if is_team:
                if top + tall < end:
                    _expect_slab(task, turn, share, depth, top + tall - first, queue)
                elif depth + 1 < len(layers):
                    _expect_slab(task, turn, share, depth + 1, 0, queue)
                if layer.partial >= 0:
                    fetch_now(queue)
            slab = pointer(gradient, offset) if len(gradient) else scratch
            _slab_gradient(task, source, turn, depth, top, tall, slab, share, scratch)
            if updates:
                penalty += update(task, rule, turn, layer, top, tall, slab)
            top += tall
    if layers[0].given == LOOKED_UP:
        update_lookups(task, rule, turn, share, scratch)
    return penalty
