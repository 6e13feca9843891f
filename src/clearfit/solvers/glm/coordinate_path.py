"""An L1 path by coordinate descent on float32 copies of a few columns, proven on the true rows.

Several strengths are fitted on the columns that are likeliest to be used. One product with X then
gives all their gradients, which shows both the columns that were missed and each fit's duality gap
(batch screening: Qian and others, 2020).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clearfit.kernels.glm.path import Limits, fit_strengths
from clearfit.kernels.threads import map_parts, thread_count
from clearfit.maths.penalties import Penalty
from clearfit.solvers.design import LocalDesign
from clearfit.solvers.glm.batch_proof import BATCH, BatchProof, Measured
from clearfit.solvers.glm.coordinates import StandardColumns
from clearfit.solvers.glm.data import Data
from clearfit.solvers.glm.solve import Result, Settings
from clearfit.solvers.stored_columns import spread_out

# Where all columns are held, none is missed, and a batch may have this many scores or coefficients.
_BATCH_NUMBERS = 1 << 22
# Threads take a batch's strengths in turn. With more of them, each would take too long a step.
_MOST_THREADS = 4
# A thread repays waking once its fits have this many entries between them.
_ENTRIES_PER_THREAD = 750_000
# Beyond this ratio of strengths, the columns that will be used cannot be foreseen.
_FURTHEST = 2.2
# At least this many columns that are not in use come along, and one in this many of all. They then
# cost about as much as the product that a missed column would waste.
_LEAST_SPARE, _SPARE_SHARE = 200, 16
_MOST_STEPS = 30
# Sweeps that may go to one strength, besides those that cost as much as a few Hessians.
_FREE_SWEEPS, _MOST_SWEEPS = 100, 2000
# With more rows to a column than this, the Hessian of a sample costs less than sweeps over all.
_TALLEST = 100
# Unless the table is small, and the Python around a Hessian costs more. Sweeps gain from a finer
# grid, so small is this many entries for each strength, up to a limit. A row's loss counts as some.
_ENTRIES_PER_STRENGTH, _MOST_STRENGTHS, _ENTRIES_PER_LOSS = 100_000, 50, 25
# The proof holds these columns as an array, and factorises their Hessian for each fit.
_MOST_UNPENALISED = 100
# The copies are rounded to 6e-8, so a gap below this would seldom be proven.
_LEAST_TOL = 1e-6


def suits_coordinates(data: Data, settings: Settings, l1_ratio: float, n_strengths: int) -> bool:
    design = data.design
    entries = design.n_entries + _ENTRIES_PER_LOSS * design.n_rows
    is_small = entries < _ENTRIES_PER_STRENGTH * min(n_strengths, _MOST_STRENGTHS)
    return bool(
        isinstance(design, LocalDesign)
        and l1_ratio > 0
        and len(data.null) == 1
        and not data.is_constant
        and settings.tol >= _LEAST_TOL
        and (design.n_rows < _TALLEST * design.n_columns or is_small)
        and np.count_nonzero(settings.factor == 0) <= _MOST_UNPENALISED
        and (settings.factor * data.scaling.spread).any()
    )


class _Fits(NamedTuple):
    """A row for each fit: the coefficients of all the copies, and then the intercept."""

    strengths: np.ndarray
    models: np.ndarray


class CoordinatePath:
    """Starts from the model `theta`. Coefficients and gradients are in the units of the copies."""

    def __init__(self, data: Data, settings: Settings, l1_ratio: float, theta: np.ndarray) -> None:
        self._data, self._settings, self._copies = data, settings, StandardColumns(data)
        units, live = self._copies.units, self._copies.units > 0
        each = settings.factor * settings.units(data) * units
        squared = each * settings.units(data) * units
        self._prices = np.array([each * l1_ratio, squared * (1 - l1_ratio)])
        self._is_free, self._live = live & (each == 0), live
        self._least_price = self._prices[0, each > 0].min()
        self._per_price = 1 / np.where(each > 0, self._prices[0], np.inf)
        self._proof = BatchProof(data, np.flatnonzero(self._is_free))
        self._first = data.scaling.shifted(theta * np.append(live, data.fit_intercept), 1)
        self._first[:, :-1] /= np.where(live, units, 1.0)

    def follow(self, strengths: np.ndarray) -> Iterator[Result]:
        """Proven fits at descending strengths. It ends early at one that it cannot prove."""
        strengths = strengths[: np.argmin(np.append((strengths > 0) & (strengths < np.inf), False))]
        if not len(strengths):
            return
        first = self._start(strengths[0])
        entries = self._entries(self._measure(first))
        if not np.isfinite(entries).all():
            return
        top = max(entries.max(), strengths[0])
        # The last two fits, and each column's gradient there as a share of its L1 term.
        behind, urges = (
            _Fits(np.full(2, top), first.repeat(2, 0)),
            entries.repeat(2, 0) / top,
        )
        # What a batch that missed a column leaves to the next: its models, columns and urges.
        drafts, needed, seen = first[:0], self._is_free, np.zeros(len(self._live))
        while len(strengths):
            batch = strengths[:BATCH]
            batch = batch[batch >= min(behind.strengths[-1] / _FURTHEST, batch[0])]
            foreseen = np.maximum(_foreseen(behind.strengths, urges, batch[-1]), seen)
            used = behind.models[-1, :-1] != 0
            held = self._likeliest(needed | self._is_free | used, foreseen)
            if len(held) == np.count_nonzero(self._live):
                longest = max(self._data.design.n_rows, len(used))
                batch = strengths[: max(_BATCH_NUMBERS // longest, len(batch))]
            models, values = self._fit_batch(held, batch, behind, drafts, urges[1])
            if not values:
                return
            fitted, measured = batch[: len(values)], self._measure(models)
            found = self._entries(measured) / fitted[:, None]
            if not np.isfinite(found).all():
                return
            is_held = np.zeros(len(used), bool)
            is_held[held] = True
            count = int(np.append(((found > 1) & ~is_held).any(axis=1), True).argmax())
            units = self._copies.units[held]
            l1, l2 = self._prices[:, held] / (units, units**2)
            gaps = measured.gaps(held, Penalty(np.outer(fitted, l1), np.outer(fitted, l2)))
            for place, gap in enumerate(gaps[:count].tolist()):
                if not gap <= self._settings.tol:
                    return
                yield Result(measured.thetas[place, None], {"loss": values[place]}, True)
            drafts, strengths = models[count:], strengths[count:]
            behind = _Fits(*map(_latest, behind, (fitted[:count], models[:count])))
            urges, seen = _latest(urges, found[:count]), found[count:].max(axis=0, initial=0.0)
            # The columns so far stay too, so that every round gets further.
            needed = is_held if len(drafts) else self._is_free

    def _start(self, strength: float) -> np.ndarray:
        """Gradients count from the best model without penalised columns, or some would stray in."""
        first, free = self._first, np.flatnonzero(self._is_free)
        if first[0, :-1][~self._is_free].any():
            return first
        behind = _Fits(np.full(2, strength), first.repeat(2, 0))
        urges = np.zeros(len(self._live))
        fitted, _ = self._fit_batch(free, behind.strengths[:1], behind, first[:0], urges)
        return fitted if len(fitted) else first

    def _measure(self, models: np.ndarray) -> Measured:
        thetas = models * np.append(self._copies.units, 1.0)
        return self._proof.measure(self._data.scaling.shifted(thetas, -1))

    @np.errstate(invalid="ignore")
    def _entries(self, measured: Measured) -> np.ndarray:
        """The strength below which each column would come in."""
        return np.abs(measured.pulls) * (self._copies.units * self._per_price)

    def _likeliest(self, needed: np.ndarray, urge: np.ndarray) -> np.ndarray:
        """The `needed` columns, and others in order of their `urge`, which is 1 to come in."""
        if self._data.design.is_sparse:
            # All are copied already, and each costs little to look at.
            return np.flatnonzero(self._live)
        count, width = int(needed.sum()), len(needed)
        eager = min(int(((urge > 1) & ~needed).sum()), count)
        count += max(_LEAST_SPARE, width // _SPARE_SHARE, count, 3 * eager)
        if 1.25 * count > width:
            return np.flatnonzero(self._live)
        chosen = np.sort(np.argpartition(np.where(needed, np.inf, urge), -count)[-count:])
        return chosen[self._live[chosen]]

    def _fit_batch(
        self,
        held: np.ndarray,
        batch: np.ndarray,
        behind: _Fits,
        drafts: np.ndarray,
        urge: np.ndarray,
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Models on the `held` columns, as far as they succeed, and their objectives step by step.

        `drafts` were made on fewer columns.
        """
        data, settings, places = self._data, self._settings, np.append(held, -1)
        width = min(2 * int(np.count_nonzero(behind.models[-1])) + _LEAST_SPARE, len(held))
        limits = Limits(
            # Subgradients within tol/2 of their L1 terms leave a gap within tol.
            settings.tol / 2,
            self._least_price,
            int(min(settings.max_iter, _MOST_STEPS)),
            int(min(_FREE_SWEEPS + data.shape().sweeps_per_hessian(width), _MOST_SWEEPS)),
            bool(data.fit_intercept),
        )
        task = self._copies[held], self._copies.labels, data.family, self._prices.take(held, 1)

        entries = len(batch) * len(held) * data.design.n_entries // len(self._live)
        threads = min(_MOST_THREADS, len(batch) // 2, entries // _ENTRIES_PER_THREAD)
        threads = min(threads, thread_count()) if threads > 1 else 1
        models = np.zeros((len(batch), len(places)))
        models[: len(drafts)] = drafts[: len(batch)].take(places, 1)

        def fit(first: int) -> list[np.ndarray]:
            own = slice(first, None, threads)
            strengths = np.append(behind.strengths, batch[own])
            work = np.vstack([behind.models.take(places, 1), models[own]])
            values = fit_strengths(*task, limits, strengths, work, len(drafts[own]), urge[held])
            models[own] = work[2:]
            return values

        shares = map_parts(fit, range(threads))
        count = min(first + threads * len(share) for first, share in enumerate(shares))
        values = [shares[at % threads][at // threads] for at in range(count)]
        return spread_out(models[:count], places, len(self._live) + 1), values


def _latest(older: np.ndarray, newer: np.ndarray) -> np.ndarray:
    return np.concatenate([older[len(newer) :], newer[-len(older) :]])


def _foreseen(strengths: np.ndarray, urges: np.ndarray, strength: float) -> np.ndarray:
    """The highest that each column's urge is likely to get, down to `strength`."""
    step, ahead = np.log(strengths / (strengths[1], strength))
    if step < 1e-6:
        return urges[1] * (strengths[1] / strength)
    return urges[1] + np.maximum(urges[1] - urges[0], 0.0) * (ahead / step)
