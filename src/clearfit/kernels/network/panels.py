"""The first phase of a round: a share's panels of rows go forward and back."""

from typing import Any

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.lookahead import as_queue, expect, fetch_now, forget
from clearfit.kernels.network.backward import backward
from clearfit.kernels.network.forward import enter, forward
from clearfit.kernels.network.inputs import gather_goal
from clearfit.kernels.network.loss import measure_loss
from clearfit.kernels.network.records import LOSS_ONLY
from clearfit.kernels.team import portion
from clearfit.kernels.vectors import lanes, pointer


@inlined
def panel_rows(count: int, panel: int, panels: int, lane_count: int) -> tuple[int, int, int]:
    """A panel's first row within its round, its number of rows, and that in whole vectors."""
    first, end = portion((count + lane_count - 1) // lane_count, panel, panels)
    first, end = first * lane_count, end * lane_count
    return first, min(end, count) - first, end - first


@routine
def pass_panels(job: Any, source: Any, rule: Any, turn: Any, share: int, scratch: Any) -> float:
    """Returns the loss of the share's panels."""
    plan, layers, order, goal = job[0].plan, job[0].layers, job[0].order, job[0].goal
    weights, row_stride = pointer(job[0].parameters, 0), source[0].row_stride
    last = layers[len(layers) - 1]
    are_classes = goal.targets.shape[1] < last.outputs
    targets, queue = pointer(scratch, plan.targets), as_queue(pointer(scratch, plan.queue))
    if plan.shares > 1:
        forget(queue)
        expect(queue, weights, (layers[0].inputs + 1) * layers[0].stride)
        fetch_now(queue)
    loss, is_first = 0.0, True
    begin, end = portion(plan.panels, share, plan.shares)
    for part in range(begin, end):
        first, count, width = panel_rows(turn.count, part, plan.panels, lanes(scratch))
        if count <= 0:
            continue
        panel, position = pointer(job[0].work, part * plan.panel_size), turn.start + first
        rows, fetch = pointer(order, position), plan.is_large > 0 or (is_first and plan.shares > 1)
        gather_goal(goal, rows, count, targets, width)
        enter(source, layers[0], weights, rows, count, width, panel, scratch, is_first)
        forward(
            layers, weights, panel, scratch, width, not row_stride, rule, position, queue, fetch
        )
        loss += measure_loss(
            plan.loss, last, panel, scratch, targets, are_classes, width, turn.scale
        )
        is_first = False
        if plan.fetch_rows:
            # This panel's rows in the next round.
            later = position + turn.count
            for place in range(later, min(later + count, len(order))):
                row = pointer(source[0].values, order[place] * row_stride)
                expect(queue, row, layers[0].inputs)
        if rule[0].kind != LOSS_ONLY:
            backward(layers, weights, panel, scratch, count, width, queue)
    return loss
