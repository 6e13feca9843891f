"""The fused training kernel.

A round has two phases. First each panel of rows goes forward and back. Then each slab of weights
gets its gradient over all panels and is updated at once, while that gradient is still in cache.
Threads split the panels in the first phase and the weights in the second, so every sum runs in
the same order however many there are.
"""

from typing import Any

from clearfit.kernels.compile import inlined, kernel, routine
from clearfit.kernels.denormals import flush_denormals, restore_denormals
from clearfit.kernels.network.inputs import add_sparse_gradient, gather_goal
from clearfit.kernels.network.layers import add_gradient, backward, forward
from clearfit.kernels.network.loss import measure_loss
from clearfit.kernels.network.predict import enter
from clearfit.kernels.network.records import GRADIENT_ONLY, LOSS_ONLY
from clearfit.kernels.network.update import update
from clearfit.kernels.product import multiply
from clearfit.kernels.team import finish_share, next_share
from clearfit.kernels.vectors import lanes, load, pointer, store


@inlined
def _panel_rows(count: int, panel: int, panels: int, lane_count: int) -> tuple[int, int]:
    """A panel's first row within its round and its number of rows, dealt in whole vectors."""
    vectors = (count + lane_count - 1) // lane_count
    first = vectors * panel // panels * lane_count
    return first, min(vectors * (panel + 1) // panels * lane_count, count) - first


@routine
def _sum_runs(first: Any, count: int, size: int, target: Any, accumulate: bool) -> None:
    """Add up `count` consecutive runs of `size` numbers."""
    for index in range(0, size, lanes(target)):
        sums = load(first, index)
        for run in range(1, count):
            sums += load(first, run * size + index)
        store(target, index, sums + load(target, index) if accumulate else sums)


@inlined
def _scratch(work: Any, plan: Any, share: int) -> Any:
    return pointer(work, plan.panels * plan.panel_size + share * plan.scratch_size)


@routine
def _pass_panels(share: int, turn: Any, rows: Any, network: Any, rule: Any) -> float:
    """Take a share's panels forward and back. Returns their loss."""
    order, source, zero_row, goal = rows
    plan, layers, weights, work = network
    width, is_sparse, last = plan.width, source.row_stride == 0, layers[len(layers) - 1]
    are_classes = goal.targets.shape[1] < last.outputs
    scratch = _scratch(work, plan, share)
    targets = pointer(scratch, plan.targets)
    loss = 0.0
    for part in range(plan.panels * share // plan.shares, plan.panels * (share + 1) // plan.shares):
        first, count = _panel_rows(turn.count, part, plan.panels, lanes(work))
        if count <= 0:
            continue
        panel, position = pointer(work, part * plan.panel_size), turn.start + first
        chosen, known = pointer(order, position), len(order) - position
        gather_goal(goal, chosen, count, targets, width)
        enter(
            source,
            pointer(zero_row, 0),
            layers[0],
            weights,
            chosen,
            count,
            known,
            panel,
            scratch,
            width,
        )
        forward(layers, weights, panel, scratch, count, width, is_sparse, rule, position)
        loss += measure_loss(
            plan.loss, last, panel, scratch, targets, are_classes, count, width, turn.scale
        )
        if rule.kind == LOSS_ONLY:
            continue
        backward(layers, weights, panel, scratch, count, width)
        if is_sparse:
            # The deltas' totals, in a row after them, for the gradient of the entries not stored.
            stride, turned = layers[0].stride, pointer(panel, layers[0].turned)
            _sum_runs(turned, count, stride, pointer(turned, width * stride), False)
    return loss


@routine
def _slab_gradient(
    turn: Any, rows: Any, network: Any, depth: int, top: int, tall: int, slab: Any
) -> None:
    """Add up over the panels the gradient of `tall` rows of weights, from row `top`."""
    order, source, zero_row, _ = rows
    plan, layers, _, work = network
    layer, width = layers[depth], plan.width
    stride, begun = layer.stride, not turn.opens
    for part in range(plan.panels):
        first, count = _panel_rows(turn.count, part, plan.panels, lanes(work))
        if count <= 0:
            continue
        panel = pointer(work, part * plan.panel_size)
        if layer.partial >= 0:
            _sum_runs(pointer(panel, layer.partial + top * stride), 1, tall * stride, slab, begun)
        elif depth == 0 and source.row_stride == 0:
            turned, zeros = pointer(panel, layer.turned), pointer(zero_row, top)
            totals, chosen = pointer(turned, width * stride), pointer(order, turn.start + first)
            multiply(tall, stride, 1, zeros, 1, 0, totals, stride, slab, stride, begun)
            add_sparse_gradient(source, chosen, count, turned, stride, top, top + tall, slab)
        else:
            add_gradient(layer, panel, count, width, top, tall, slab, begun)
        begun = True


@kernel
def train(
    thread: int,
    board: Any,
    rounds: Any,
    losses: Any,
    rows: Any,
    plan: Any,
    layers: Any,
    rule: Any,
    parameters: Any,
    state: Any,
    gradient: Any,
    work: Any,
) -> None:
    """Run the rounds as one thread of a team. `losses[share, round]` gets loss and penalty.

    `rows` is their order, the source, its row of zeros and the goal. `gradient` is empty, or as
    large as the parameters where it must outlive a round.
    """
    mode = flush_denormals()
    network = (plan, layers, pointer(parameters, 0), pointer(work, 0))
    phase = 1
    while phase <= 2 * len(rounds):
        share = next_share(board, phase, thread, plan.shares)
        if share < 0:
            phase += 1
            continue
        number = (phase - 1) >> 1
        turn = rounds[number]
        if phase & 1:
            losses[share, number] += _pass_panels(share, turn, rows, network, rule)
        elif rule.kind != LOSS_ONLY:
            for depth in range(len(layers)):
                layer = layers[depth]
                top = (layer.inputs + 1) * share // plan.shares
                end = (layer.inputs + 1) * (share + 1) // plan.shares
                while top < end:
                    tall, offset = min(layer.slab, end - top), layer.weights + top * layer.stride
                    slab = (
                        pointer(gradient, offset) if len(gradient) else _scratch(work, plan, share)
                    )
                    _slab_gradient(turn, rows, network, depth, top, tall, slab)
                    if turn.closes and rule.kind != GRADIENT_ONLY:
                        losses[share, number] += update(
                            rule, turn, layer, top, tall, slab, parameters, state
                        )
                    top += tall
        finish_share(board, phase, share)
    restore_denormals(mode)
