"""The looked-up part of the first layer: an embedding bag, trained by a lazy optimiser.

A feature's row of weights is touched only by the batches that hold the feature, so the cost
follows the entries and not the number of features. What the row missed in between is caught up in
closed form: its weights stood still, and its moments are left as they were.
"""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, kernel, routine
from clearfit.kernels.cpu import CACHE_LINE
from clearfit.kernels.network.records import GRADIENT_ONLY, panel_rows
from clearfit.kernels.network.sparse import add_multiple, clear
from clearfit.kernels.network.update import step
from clearfit.kernels.transpose import transpose
from clearfit.kernels.vectors import lanes, load, pointer, prefetch, store

# Rows of a large table are a cache miss each, so they are asked for this many turns early.
_AHEAD = 4
_PER_LINE = CACHE_LINE // 4


@inlined
def _entry_count(lookups: Any, row: int) -> int:
    stored = lookups.starts[row + 1] - lookups.starts[row] if len(lookups.starts) else 0
    return lookups.slots.shape[1] + stored


@inlined
def _entry(lookups: Any, row: int, number: int) -> tuple[int, float]:
    """A row's feature and its value, which is 0 where a group has no slot."""
    groups = lookups.slots.shape[1]
    if number < groups:
        slot = lookups.slots[row, number]
        return lookups.firsts[number] + max(slot, 0), 1.0 if slot >= 0 else 0.0
    at = lookups.starts[row] + number - groups
    return lookups.firsts[groups] + lookups.columns[at], lookups.values[at]


@inlined
def _fetch(memory: Any, start: int, count: int) -> None:
    for index in range(start, start + count, _PER_LINE):
        prefetch(memory, index)


@inlined
def add_looked_up(lookups: Any, row: int, table: Any, stride: int, sums: Any) -> None:
    """Add value·table[feature] for each of a row's entries."""
    entries = _entry_count(lookups, row)
    for number in range(entries):
        if number + _AHEAD < entries:
            _fetch(table, _entry(lookups, row, number + _AHEAD)[0] * stride, stride)
        feature, value = _entry(lookups, row, number)
        if value != 0:
            add_multiple(sums, value, pointer(table, feature * stride), stride)


@routine
def lookup_sums(
    lookups: Any,
    table: Any,
    stride: int,
    rows: Any,
    count: int,
    scratch: Any,
    sums: Any,
    width: int,
) -> None:
    """The looked-up part of the first layer's sums, for a panel of `count` rows."""
    for first in range(0, count, lanes(sums)):
        clear(scratch, lanes(sums) * stride)
        for lane in range(min(lanes(sums), count - first)):
            staged = pointer(scratch, lane * stride)
            add_looked_up(lookups[0], rows[first + lane], table, stride, staged)
        transpose(lanes(sums), stride, scratch, stride, pointer(sums, first), width)


@routine
def _link_entries(task: Any, turn: Any, share: int, links: Any) -> int:
    """Chain this share's entries of the round by feature. Returns the number of features."""
    layout, layer, lookups, marks = (
        task[0].layout,
        task[0].layers[0],
        task[0].lookups,
        task[0].marks,
    )
    used = touched = 0
    for part in range(layout.panels):
        first, count, _ = panel_rows(turn.count, part, layout.panels, lanes(task[0].work))
        for position in range(count):
            row = task[0].order[turn.start + first + position]
            for number in range(_entry_count(lookups, row)):
                feature, value = _entry(lookups, row, number)
                # Shares take turns by eights, which keeps them out of each other's cache lines.
                if value == 0 or (layout.shares > 1 and (feature >> 3) % layout.shares != share):
                    continue
                used += 1
                link, mark = links[used], marks[feature]
                link.deltas = part * layout.panel_size + layer.turned + position * layer.stride
                link.value, link.earlier, mark.link = value, mark.link, used
                if not link.earlier:
                    links[touched].feature = feature
                    touched += 1
    return touched


@routine
def update_lookups(task: Any, rules: Any, turn: Any, share: int, scratch: Any) -> None:
    """Update this share's features among those of the round, or only add to their gradient."""
    rule, marks, links = rules[0], task[0].marks, task[0].links[share]
    table, stride, size = task[0].layout.table, task[0].layers[0].stride, len(task[0].parameters)
    rate, decay = turn.corrected_rate * rule.lookup_rate, turn.rate * rule.lookup_decay
    touched = _link_entries(task, turn, share, links)
    for number in range(touched):
        if number + _AHEAD < touched:
            ahead = table + links[number + _AHEAD].feature * stride
            for part in range(3 if rule.averaging > 0 else 2):
                _fetch(task[0].state, part * size + ahead, stride)
        mark, offset = marks[links[number].feature], table + links[number].feature * stride
        gradient = pointer(task[0].gradient, offset) if rule.kind == GRADIENT_ONLY else scratch
        clear(scratch, stride)
        while mark.link:
            link = links[mark.link]
            add_multiple(gradient, link.value, pointer(task[0].work, link.deltas), stride)
            mark.link = link.earlier
        if rule.kind == GRADIENT_ONLY:
            continue
        steps, mark.update = turn.update - mark.update, turn.update
        weights, state = pointer(task[0].parameters, offset), pointer(task[0].state, offset)
        if rule.averaging > 0 and steps > 1:
            _catch_up(pointer(state, 2 * size), weights, stride, rule.averaging, steps - 1)
        kept, l2 = np.exp(-decay * rule.lookup_rate * steps), rule.lookup_l2 * steps
        for index in range(0, stride, lanes(weights)):
            weight = load(weights, index)
            penalised = load(gradient, index) + l2 * weight
            step(rule, weights, state, size, index, weight * kept, penalised, rate)


@inlined
def _catch_up(averages: Any, weights: Any, count: int, decay: float, steps: int) -> None:
    """The moving average after `steps` updates in which the weights stood still."""
    left = np.exp(np.log(decay) * steps)
    for index in range(0, count, lanes(weights)):
        weight = load(weights, index)
        store(averages, index, weight + left * (load(averages, index) - weight))


@kernel
def catch_up_averages(averages: Any, table: Any, marks: Any, decay: float, update: int) -> None:
    """Bring the moving average of every feature's row up to this update."""
    stride = len(table) // len(marks)
    for feature in range(len(marks)):
        average, weights = pointer(averages, feature * stride), pointer(table, feature * stride)
        if update > marks[feature].update:
            _catch_up(average, weights, stride, decay, update - marks[feature].update)
