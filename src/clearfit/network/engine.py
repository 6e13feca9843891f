"""Drives the training kernel: cuts batches into rounds, and decides how many threads to use."""

import functools
import itertools
import time

import numpy as np
from numpy.typing import NDArray

from clearfit.kernels.cpu import aligned_zeros, lane_count
from clearfit.kernels.network.records import ROUND, Goal, Job, Rule
from clearfit.kernels.network.train import train
from clearfit.kernels.team import new_board
from clearfit.kernels.threads import finish_helpers, start_helpers, thread_count
from clearfit.network.data import Data, row_weights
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
_ROWS_PER_ROUND = 8 * PANEL_ROWS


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
        row_bytes = self._source.row_stride * self._source.values.itemsize
        plan = plan._replace(fetch_rows=int(self.row_count * row_bytes > CORE_CACHE_BYTES))
        parameters = self.model.parameters
        job = Job(rounds, order, self._goal, plan, layers, parameters, state, gradient, self.work)
        has_team = plan.shares > 1 and len(rounds) * self._round_products >= _PRODUCTS_PER_TEAM
        pace = pace_of((self.model.architecture, self.model.dtype, plan, rule.kind))
        losses = np.empty(len(rounds))
        done = 0
        while done < len(rounds):
            in_team, is_trial = pace.choose() if has_team else (False, False)
            products = _PRODUCTS_PER_TRIAL if is_trial else PRODUCTS_PER_CALL
            count = max(2, products // self._round_products)
            # A short call at the end would be mostly overhead, and mislead the pace.
            some = rounds[done : done + count if done + 2 * count <= len(rounds) else None]
            shares = plan.shares if in_team else 1
            part = job._replace(rounds=some, plan=plan._replace(shares=shares))
            start = time.perf_counter()
            losses[done : done + len(some)] = self._run_call(part, rule)
            if has_team:
                pace.record(in_team, (time.perf_counter() - start) / some["count"].sum())
            done += len(some)
        return losses

    def _run_call(self, job: Job, rule: Rule) -> NDArray:
        shares, count = job.plan.shares, len(job.rounds)
        # A spare cache line keeps the threads' rows apart.
        losses = np.zeros((shares, count + 8))
        arguments = (new_board(shares), job, self._source, rule, losses)
        threads = itertools.count(1)
        helpers = start_helpers(shares - 1, lambda: train(next(threads), *arguments))
        try:
            train(0, *arguments)
        finally:
            finish_helpers(helpers)
        return losses.sum(axis=0)[:count]
