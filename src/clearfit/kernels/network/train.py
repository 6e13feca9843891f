"""The fused training kernel.

First each panel of a round's rows goes forward and back. Then each slab of weights gets its
gradient over all panels and is updated at once, while that gradient is still in cache. Threads
split the panels, and their units if there are too few panels, and then the weights. No sum is
split, so each runs in the same order however many threads there are.
"""

from typing import Any

from clearfit.kernels.compile import kernel
from clearfit.kernels.denormals import flush_denormals, restore_denormals
from clearfit.kernels.network.panels import pass_panels
from clearfit.kernels.network.records import LOSS_ONLY
from clearfit.kernels.network.slabs import update_slabs
from clearfit.kernels.team import finish_share, next_share
from clearfit.kernels.vectors import pointer, reference


@kernel
def train(thread: int, board: Any, task: Any, source: Any, rule: Any, losses: Any) -> None:
    """Run the rounds as one thread of a team. `losses[share, round]` gets loss and penalty."""
    mode, layout = flush_denormals(), task.layout
    the_task, the_source, the_rule = reference(task), reference(source), reference(rule)
    steps = 2 * len(task.layers) + 2 if layout.slices > 1 else 1
    phase = 0
    for number in range(len(task.rounds)):
        turn = task.rounds[number]
        for step in range(steps + (rule.kind != LOSS_ONLY)):
            phase += 1
            while True:
                share = next_share(board, phase, thread, layout.shares)
                if share < 0:
                    break
                at = layout.panels * layout.panel_size + share * layout.scratch_size
                scratch = pointer(task.work, at)
                if step < steps:
                    loss = pass_panels(the_task, the_source, the_rule, turn, share, step, scratch)
                else:
                    loss = update_slabs(the_task, the_source, the_rule, turn, share, scratch)
                losses[share, number] += loss
                finish_share(board, phase, share)
    restore_denormals(mode)
