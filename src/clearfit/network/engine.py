"""Drives the training kernel: cuts batches into rounds, and decides how many threads to use."""

import functools
import itertools
import time

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import InputError
from clearfit.kernels.bfloat16 import PACKING_SIZE
from clearfit.kernels.cpu import HAS_BFLOAT16, aligned_zeros, lane_count
from clearfit.kernels.network.records import LINK, MARK, ROUND, Targets, Task, UpdateRule
from clearfit.kernels.network.train import train
from clearfit.kernels.team import new_board
from clearfit.kernels.threads import finish_helpers, start_helpers, thread_count
from clearfit.network.data import Data, matrix_of, row_weights
from clearfit.network.layout import CORE_CACHE_BYTES, PANEL_ROWS, lay_out
from clearfit.network.model import Model
from clearfit.network.pace import pace_of

# Work is counted in products of a weight and a row; a core does some 40 of them in a nanosecond.
# Less than this in a round, and threads would lose their gain in each other's caches.
_PRODUCTS_PER_THREAD = 100_000
# Less than this in a call, and a helper would hardly be awake before the end.
_PRODUCTS_PER_TEAM = 8_000_000
_PRODUCTS_PER_TRIAL = 40_000_000
# Python gets control back this often, to notice Ctrl-C and busy cores.
PRODUCTS_PER_CALL = 1_000_000_000
# Updating a weight costs about as much as this many rows.
_ROWS_PER_UPDATE = 16
# A narrower slice of a layer would be a few tiles between two waits.
_UNITS_PER_SLICE = 32
_ROWS_PER_ROUND = 8 * PANEL_ROWS


def batch_count(rows: int, batch_size: int) -> int:
    return -(-rows // batch_size)


class Engine:
    """A model, its rows and their batches, with the memory to work in.

    The last batch takes the rows that are left, unless the batches are made `even`. A trainer
    gives its `marks` of the looked-up features. `bfloat16` asks for products in that format, where
    the CPU has them and the model is in float32.
    """

    def __init__(
        self,
        model: Model,
        data: Data,
        batch_size: int,
        *,
        even: bool = False,
        keep_sums: bool = False,
        bfloat16: bool = False,
        marks: NDArray | None = None,
    ) -> None:
        self.model, self.data, self.row_count = model, data, len(data.y)
        self.batches = batch_count(self.row_count, batch_size)
        edges = np.arange(self.batches + 1)
        self._edges = np.minimum(
            edges * self.row_count // self.batches if even else edges * batch_size, self.row_count
        )
        self._batch_size = int(np.diff(self._edges).max())
        self._source, self._lookups = model.read(data.X)
        self._targets = _targets_of(data, model)
        # A looked-up row is updated from one round, since it has no gradient that could wait.
        is_whole = marks is not None and len(marks) > 0
        self._round_rows = rows = min(
            self._batch_size, self._batch_size if is_whole else _ROWS_PER_ROUND
        )
        lengths = np.sort(np.diff(self._lookups.starts))
        entries = rows * self._lookups.slots.shape[1]
        most_entries = entries + int(lengths[-rows:].sum())
        entries += rows * len(self._lookups.values) // self.row_count
        self._round_products = model.dense_size * (rows + _ROWS_PER_UPDATE)
        self._round_products += entries * model.architecture.sizes[1] * _ROWS_PER_UPDATE
        worthwhile = 1 if keep_sums else max(1, self._round_products // _PRODUCTS_PER_THREAD)
        panels = -(-rows // PANEL_ROWS)
        if worthwhile > 1 and rows > lane_count(model.dtype):
            panels += panels % 2
        threads = min(worthwhile, thread_count())
        self._team = min(threads, max(panels, 2))
        self._slices = min(threads // panels, max(model.architecture.sizes[1:]) // _UNITS_PER_SLICE)
        shares = max(self._team, self._slices * panels)
        is_sparse = self._source.row_stride == 0
        self.workspace = lay_out(
            model.architecture, model.dtype, is_sparse, rows, panels, shares, keep_sums
        )
        self.work = aligned_zeros(self.workspace.size, model.dtype)
        self._marks = np.zeros(model.architecture.lookups, MARK) if marks is None else marks
        self._links = np.empty((shares, most_entries + 1), LINK)
        self._packing = None
        if bfloat16 and HAS_BFLOAT16 and model.dtype == np.float32:
            self._packing = aligned_zeros(shares * PACKING_SIZE, np.float32)

    @functools.cached_property
    def _epoch_rounds(self) -> NDArray:
        starts = self._edges[:-1, None] + np.arange(0, self._batch_size, self._round_rows)
        starts = starts[starts < self._edges[1:, None]]
        rounds = np.zeros(len(starts), ROUND)
        rounds["start"] = starts
        rounds["count"] = np.append(starts[1:], self.row_count) - starts
        rounds["opens"][np.searchsorted(starts, self._edges[:-1])] = 1
        rounds["closes"] = np.append(rounds["opens"][1:], 1)
        return rounds

    @property
    def epochs_per_call(self) -> int:
        products = self._round_products + _PRODUCTS_PER_THREAD // 10
        return max(1, PRODUCTS_PER_CALL // (products * len(self._epoch_rounds)))

    def rounds(self, order: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The rounds of whole epochs in this order of rows, each one's batch, and batch weights."""
        epochs = len(order) // self.row_count
        rounds = np.tile(self._epoch_rounds.view(np.intp), epochs).view(ROUND)
        rounds["start"] += np.arange(0, len(order), self.row_count).repeat(len(self._epoch_rounds))
        batch = rounds["opens"].cumsum() - 1
        weights = self._targets.weights
        by_round = (
            np.add.reduceat(weights[order], rounds["start"]) if len(weights) else rounds["count"]
        )
        totals = np.bincount(batch, by_round)
        rounds["scale"] = (1.0 / np.where(totals > 0, totals, np.inf))[batch]
        return rounds, batch, totals

    def run(
        self,
        rounds: NDArray,
        order: NDArray,
        rule: UpdateRule,
        state: NDArray,
        gradient: NDArray | None = None,
    ) -> NDArray:
        """Run the rounds, and return each one's part of its batch's loss.

        With `gradient`, the last batch's gradient is left there, without the penalty.
        """
        if gradient is None:
            outlives_round = self._batch_size > self._round_rows
            gradient = aligned_zeros(len(self.model.parameters) * outlives_round, self.model.dtype)
        layout, layers = self.workspace
        row_bytes = self._source.row_stride * self._source.values.itemsize
        layout = layout._replace(fetch_rows=int(self.row_count * row_bytes > CORE_CACHE_BYTES))
        memory = (self.model.parameters, state, gradient, self.work, self._marks, self._links)
        task = Task(
            rounds, order, self._targets, self._lookups, layout, layers, *memory, self._packing
        )
        has_team = layout.shares > 1 and len(rounds) * self._round_products >= _PRODUCTS_PER_TEAM
        work = (self.model.architecture, self.model.dtype, layout, rule.kind, self._packing is None)
        teamwork, slicing = pace_of((work, "team")), pace_of((work, "slices"))
        losses = np.empty(len(rounds))
        done = 0
        while done < len(rounds):
            in_team, tries_team = teamwork.choose() if has_team else (False, False)
            can_slice = in_team and self._slices > 1
            is_sliced, tries_slices = slicing.choose() if can_slice else (False, False)
            products = _PRODUCTS_PER_TRIAL if tries_team or tries_slices else PRODUCTS_PER_CALL
            count = max(2, products // self._round_products)
            # A short call at the end would be mostly overhead, and mislead the pace.
            some = rounds[done : done + count if done + 2 * count <= len(rounds) else None]
            slices = self._slices if is_sliced else 1
            shares = slices * layout.panels if is_sliced else self._team if in_team else 1
            part = task._replace(rounds=some, layout=layout._replace(shares=shares, slices=slices))
            start = time.perf_counter()
            losses[done : done + len(some)] = self._run_call(part, rule)
            seconds = (time.perf_counter() - start) / some["count"].sum()
            if can_slice:
                slicing.record(is_sliced, seconds)
            if has_team:
                teamwork.record(in_team, slicing.fastest if can_slice else seconds)
            done += len(some)
        return losses

    def _run_call(self, task: Task, rule: UpdateRule) -> NDArray:
        shares, count = task.layout.shares, len(task.rounds)
        # A spare cache line keeps the threads' rows apart.
        losses = np.zeros((shares, count + 8))
        arguments = (new_board(shares), task, self._source, rule, losses)
        threads = itertools.count(1)
        helpers = start_helpers(shares - 1, lambda: train(next(threads), *arguments))
        try:
            train(0, *arguments)
        finally:
            finish_helpers(helpers)
        return losses.sum(axis=0)[:count]


def _targets_of(data: Data, model: Model) -> Targets:
    count, outputs = len(data.y), model.architecture.sizes[-1]
    values = np.require(data.y, model.dtype, ["C", "W"]).reshape(count, -1)
    offset = np.empty((count, 0)) if data.offset is None else data.offset
    offsets = np.require(offset, model.dtype, ["C", "W"]).reshape(
        len(offset), offset.size // len(offset)
    )
    heights = {
        matrix_of(data.X).shape[0],
        len(offsets),
        count if data.weight is None else len(data.weight),
    }
    if (
        heights != {count}
        or values.shape[1] not in (1, outputs)
        or offsets.shape[1] not in (0, outputs)
    ):
        raise InputError(f"The rows, targets, weights and offsets do not fit {outputs} outputs.")
    return Targets(values, row_weights(data.weight), offsets, float(model.architecture.power))
