"""The fused training kernel.

A round has two phases. First each panel of rows goes forward and back. Then each slab of weights
gets its gradient over all panels and is updated at once, while that gradient is still in cache.
Threads split the panels in the first phase and the weights in the second, so every sum runs in
the same order however many there are.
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
    phase = 1
    while phase <= 2 * len(task.rounds):
        share = next_share(board, phase, thread, layout.shares)
        if share < 0:
            phase += 1
            continue
        number = (phase - 1) >> 1
        turn = task.rounds[number]
        scratch = pointer(
            task.work, layout.panels * layout.panel_size + share * layout.scratch_size
        )
        if phase & 1:
            losses[share, number] += pass_panels(
                the_task, the_source, the_rule, turn, share, scratch
            )
        elif rule.kind != LOSS_ONLY:
            losses[share, number] += update_slabs(
                the_task, the_source, the_rule, turn, share, scratch
            )
        finish_share(board, phase, share)
    restore_denormals(mode)
