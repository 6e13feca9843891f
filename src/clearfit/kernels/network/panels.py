"""The first part of a round: panels of rows go forward and back.

The steps are: take the rows in, go forward through each layer, measure the loss, and go back
through each layer. A share that has whole panels takes them all in one phase. Where several shares
slice a panel's units, each step is a phase of its own.
"""

from typing import Any

from clearfit.kernels.bfloat16 import PACKING_SIZE
from clearfit.kernels.compile import routine
from clearfit.kernels.lookahead import as_queue, expect, fetch_now, forget
from clearfit.kernels.network.backward import backward, turn_deltas
from clearfit.kernels.network.forward import enter, forward
from clearfit.kernels.network.inputs import add_offsets, gather_targets
from clearfit.kernels.network.loss import measure_loss
from clearfit.kernels.network.records import LOSS_ONLY, Worker, panel_rows
from clearfit.kernels.team import portion
from clearfit.kernels.vectors import lanes, pointer, reference


@routine
def pass_panels(
    task: Any, source: Any, rule: Any, turn: Any, share: int, step: int, scratch: Any
) -> float:
    """Returns the loss of the share's panels."""
    layout, layers, order, targets = task[0].layout, task[0].layers, task[0].order, task[0].targets
    weights, depth, last = pointer(task[0].parameters, 0), len(layers), layers[len(layers) - 1]
    inputs = (source, reference(task[0].lookups), pointer(weights, layout.table))
    queue, packing = (
        as_queue(pointer(scratch, layout.queue)),
        pointer(task[0].packing, share * PACKING_SIZE),
    )
    if layout.slices > 1:
        begin, own = divmod(share, layout.slices)
        end, stop = begin + 1, step + 1
    else:
        (begin, end), own, stop = portion(layout.panels, share, layout.shares), 0, 2 * depth + 2
        if layout.shares > 1:
            forget(queue)
            expect(queue, weights, (layers[0].inputs + 1) * layers[0].stride)
            fetch_now(queue)
    shared = pointer(scratch, -own * layout.scratch_size)
    loss, is_first = 0.0, True
    for part in range(begin, end):
        first, count, width = panel_rows(turn.count, part, layout.panels, lanes(scratch))
        if count <= 0:
            continue
        panel, position = pointer(task[0].work, part * layout.panel_size), turn.start + first
        worker = Worker(weights, panel, width, shared, scratch, queue, packing, own, layout.slices)
        rows, fetch = (
            pointer(order, position),
            layout.is_large > 0 or (is_first and layout.shares > 1),
        )
        if step == 0:
            enter(inputs, layers[0], worker, rows, count, is_first)
        forward(layers, max(step - 1, 0), min(stop - 1, depth), worker, rule, position, fetch)
        is_first = False
        if step <= depth + 1 < stop and own == 0:
            gather_targets(targets, rows, count, turn.scale, pointer(shared, layout.targets), width)
            add_offsets(targets.offsets, rows, count, pointer(panel, last.sums), width)
            loss += measure_loss(task, last, panel, shared, width, rule[0].label_smoothing)
            turn_deltas(last, worker, count, 0, last.outputs)
        if layout.fetch_rows and layout.slices == 1:
            # This panel's rows in the next round.
            later = position + turn.count
            for place in range(later, min(later + count, len(order))):
                row = pointer(source[0].values, order[place] * source[0].row_stride)
                expect(queue, row, layers[0].inputs)
        if rule[0].kind != LOSS_ONLY:
            backward(layers, 2 * depth + 2 - stop, min(2 * depth + 2 - step, depth), worker, count)
    return loss
