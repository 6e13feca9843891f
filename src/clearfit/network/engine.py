"""Drives the training kernel: cuts batches into rounds, and decides how many threads to use."""

import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clearfit.kernels.cpu import aligned_zeros, lane_count
from clearfit.kernels.network.records import ROUND, Goal, Rule
from clearfit.kernels.network.train import train
from clearfit.kernels.team import new_board
from clearfit.kernels.threads import finish_helpers, start_helpers, thread_count
from clearfit.network.data import Data, row_weights
from clearfit.network.layout import PANEL_ROWS, lay_out
from clearfit.network.model import Model

# Work is counted in products of a weight and a row; a core does some 40 of them in a nanosecond.
# Less than this in a round, and threads would lose their gain in each other's caches.
_PRODUCTS_PER_THREAD = 200_000
# Less than this in a call, and a helper would hardly be awake before the end.
_PRODUCTS_PER_TEAM = 8_000_000
# Python gets control back this often, to notice Ctrl-C and busy cores.
PRODUCTS_PER_CALL = 1_000_000_000
# Updating a weight costs about as much as this many rows.
_ROWS_PER_UPDATE = 16
_ROWS_PER_ROUND = 8 * PANEL_ROWS
_LONGEST_REST = 32


class Engine:
    """A model, its rows and a batch size, with the memory to work in."""

    def __init__(self, model: Model, data: Data, batch_size: int, keep_sums: bool = False) -> None:
        self.model, self.batch_size = model, batch_size
        self.row_count = data.X.shape[0]
        self._source = model.scaling.source(data.X)
        targets = np.require(data.y, model.dtype, ["C", "W"]).reshape(self.row_count, -1)
        self._goal = Goal(targets, row_weights(data.weight))
        self._round_rows = rows = min(batch_size, _ROWS_PER_ROUND)
        self._round_products = len(model.parameters) * (rows + _ROWS_PER_UPDATE)
        worthwhile = 1 if keep_sums else max(1, self._round_products // _PRODUCTS_PER_THREAD)
        panels = -(-rows // PANEL_ROWS)
        if worthwhile > 1 and rows > lane_count(model.dtype):
            panels += panels % 2
        shares = min(worthwhile, thread_count(), max(panels, 2))
        is_sparse = self._source.row_stride == 0
        self.workspace = lay_out(
            model.architecture, model.dtype, is_sparse, rows, panels, shares, keep_sums
        )
        self.work = aligned_zeros(self.workspace.size, model.dtype)
        self._solo_calls, self._next_rest = 0, 1

    @functools.cached_property
    def _epoch_rounds(self) -> NDArray:
        within = np.arange(0, self.batch_size, self._round_rows)
        starts = (np.arange(0, self.row_count, self.batch_size)[:, None] + within).ravel()
        starts = starts[starts < self.row_count]
        rounds = np.zeros(len(starts), ROUND)
        rounds["start"] = starts
        rounds["count"] = np.append(starts[1:], self.row_count) - starts
        rounds["opens"] = starts % self.batch_size == 0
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
        weights = self._goal.weights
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
        rule: Rule,
        state: NDArray,
        gradient: NDArray | None = None,
    ) -> NDArray:
        """Run the rounds, and return each one's part of its batch's loss.

        With `gradient`, the last batch's gradient is left there, without the penalty.
        """
        if gradient is None:
            outlives_round = self.batch_size > self._round_rows
            gradient = aligned_zeros(len(self.model.parameters) * outlives_round, self.model.dtype)
        plan, layers = self.workspace
        rows = (order, self._source, self.model.scaling.zero_row, self._goal)
        network = (plan, layers, rule, self.model.parameters, state, gradient, self.work)
        step = max(1, PRODUCTS_PER_CALL // self._round_products)
        parts = []
        for first in range(0, len(rounds), step):
            some = rounds[first : first + step]
            # A spare cache line keeps the threads' rows apart.
            losses = np.zeros((plan.shares, len(some) + 8))
            arguments = (new_board(plan.shares), some, losses, rows, *network)
            self._run_team(arguments, len(some) * self._round_products)
            parts.append(losses.sum(axis=0)[: len(some)])
        return np.concatenate(parts)

    def _run_team(self, arguments: tuple[Any, ...], products: int) -> None:
        helper_count = self.workspace.plan.shares - 1
        if not helper_count or products < _PRODUCTS_PER_TEAM or self._solo_calls:
            self._solo_calls = max(0, self._solo_calls - 1)
            train(0, *arguments)
            return
        threads = itertools.count(1)
        busy_shares: list[float] = []

        def take_part(thread: Callable[[], int]) -> None:
            wall, cpu = time.perf_counter(), time.thread_time()
            train(thread(), *arguments)
            busy_shares.append((time.thread_time() - cpu) / (time.perf_counter() - wall))

        helpers = start_helpers(helper_count, lambda: take_part(threads.__next__))
        try:
            take_part(lambda: 0)
        finally:
            finish_helpers(helpers)
        # A thread that was often off its core means that others want the cores: leave them some.
        if min(busy_shares) < 0.7:
            self._solo_calls, self._next_rest = (
                self._next_rest - 1,
                min(2 * self._next_rest, _LONGEST_REST),
            )
        else:
            self._next_rest = 1
