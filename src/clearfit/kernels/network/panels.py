"""The first phase of a round: a share's panels of rows go forward and back."""

from typing import Any

from clearfit.kernels.compile import routine
from clearfit.kernels.lookahead import as_queue, expect, fetch_now, forget
from clearfit.kernels.network.backward import backward
from clearfit.kernels.network.forward import enter, forward
from clearfit.kernels.network.inputs import add_offsets, gather_targets
from clearfit.kernels.network.loss import measure_loss
from clearfit.kernels.network.records import LOSS_ONLY, panel_rows
from clearfit.kernels.team import portion
from clearfit.kernels.vectors import lanes, pointer, reference


@routine
def pass_panels(task: Any, source: Any, rule: Any, turn: Any, share: int, scratch: Any) -> float:
    """Returns the loss of the share's panels."""
    layout, layers, order, targets = task[0].layout, task[0].layers, task[0].order, task[0].targets
    weights, row_stride = pointer(task[0].parameters, 0), source[0].row_stride
    last = layers[len(layers) - 1]
    inputs = (source, reference(task[0].lookups), pointer(weights, layout.table))
    queue = as_queue(pointer(scratch, layout.queue))
    if layout.shares > 1:
        forget(queue)
        expect(queue, weights, (layers[0].inputs + 1) * layers[0].stride)
        fetch_now(queue)
    loss, is_first = 0.0, True
    begin, end = portion(layout.panels, share, layout.shares)
    for part in range(begin, end):
        first, count, width = panel_rows(turn.count, part, layout.panels, lanes(scratch))
        if count <= 0:
            continue
        panel, position = pointer(task[0].work, part * layout.panel_size), turn.start + first
        rows, fetch = (
            pointer(order, position),
            layout.is_large > 0 or (is_first and layout.shares > 1),
        )
        gather_targets(targets, rows, count, turn.scale, pointer(scratch, layout.targets), width)
        enter(inputs, layers[0], weights, rows, count, width, panel, scratch, is_first)
        forward(layers, weights, panel, scratch, width, rule, position, queue, fetch)
        add_offsets(targets.offsets, rows, count, pointer(panel, last.sums), width)
        loss += measure_loss(task, last, panel, scratch, width, rule[0].label_smoothing)
        is_first = False
        if layout.fetch_rows:
            # This panel's rows in the next round.
            later = position + turn.count
            for place in range(later, min(later + count, len(order))):
                row = pointer(source[0].values, order[place] * row_stride)
                expect(queue, row, layers[0].inputs)
        if rule[0].kind != LOSS_ONLY:
            backward(layers, weights, panel, scratch, count, width, queue)
    return loss
