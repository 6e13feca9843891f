"""An L1 path by coordinate descent on float32 copies of a few columns, proven on the true rows.

Several strengths are fitted on the columns that are likeliest to be used. One product with X then
gives all their gradients, which shows both the columns that were missed and each fit's duality gap
(batch screening: Qian and others, 2020).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from clearfit.kernels.glm.coordinates import Columns
from clearfit.kernels.glm.orthant import shortest_subgradient
from clearfit.kernels.glm.sums import loss_at_scores
from clearfit.maths.penalties import Penalty
from clearfit.solvers.design import LocalDesign
from clearfit.solvers.glm.batch_proof import BatchProof, Measured
from clearfit.solvers.glm.coordinates import WORTH_A_LOOK, Expansion, StandardColumns, some_of
from clearfit.solvers.glm.data import Data
from clearfit.solvers.glm.plan import FEW_COLUMNS
from clearfit.solvers.glm.solve import Result, Settings

# One product checks this many fits in little more time than memory takes to deliver X for one.
_BATCH = 8
# Beyond this ratio of strengths, the columns that will be used cannot be foreseen.
_FURTHEST = 2.2
# At least this many columns that are not in use come along, and one in this many of all. They then
# cost about as much as the product that a missed column would waste.
_LEAST_SPARE, _SPARE_SHARE = 200, 16
# A model is solved until its subgradients have fallen to this share, which is about its own error.
_FORCING = 0.02
# Later moves in a sweep disturb the columns before them, so sweeps aim this much lower.
_MARGIN = 0.8
_MOST_STEPS, _MOST_HALVINGS = 30, 10
# Sweeps that may go to one strength, besides those that cost as much as a few Hessians.
_FREE_SWEEPS, _MOST_SWEEPS = 100, 2000
# With more rows to a column than this, the Hessian of a sample costs less than sweeps over all.
_TALLEST = 100
# The proof holds these columns as an array, and factorises their Hessian for each fit.
_MOST_UNPENALISED = 100
# The copies are rounded to 6e-8, so a gap below this would seldom be proven.
_LEAST_TOL = 1e-6


def suits_coordinates(data: Data, settings: Settings, l1_ratio: float) -> bool:
    design = data.design
    return bool(
        isinstance(design, LocalDesign)
        and l1_ratio > 0
        and len(data.null) == 1
        and not data.is_constant
        and settings.tol >= _LEAST_TOL
        and design.n_columns > FEW_COLUMNS
        and design.n_rows < _TALLEST * design.n_columns
        and np.count_nonzero(settings.factor == 0) <= _MOST_UNPENALISED
        and (settings.factor * data.scaling.spread).any()
    )


class _Fit(NamedTuple):
    """In the units of the copies, for all columns. `values` has the objective after each step."""

    strength: float
    coef: np.ndarray
    intercept: float
    values: list[float]


class _State(NamedTuple):
    """A model on some columns, with its objective and the rows' derivatives."""

    coef: np.ndarray
    intercept: float
    scores: np.ndarray
    value: float
    gradients: np.ndarray
    h: np.ndarray


class CoordinatePath:
    """Starts from the model `theta`. Coefficients and gradients are in the units of the copies."""

    def __init__(self, data: Data, settings: Settings, l1_ratio: float, theta: np.ndarray) -> None:
        self._data, self._settings, self._copies = data, settings, StandardColumns(data)
        units, live = self._copies.units, self._copies.units > 0
        each = settings.factor * settings.units(data) * units
        squared = each * settings.units(data) * units
        self._prices = Penalty(each * l1_ratio, squared * (1 - l1_ratio))
        self._is_free, self._live = live & (each == 0), live
        self._least_price = self._prices.l1[each > 0].min()
        self._per_price = 1 / np.where(each > 0, self._prices.l1, np.inf)
        self._proof = BatchProof(data, np.flatnonzero(self._is_free))
        theta = data.scaling.shifted(theta * np.append(live, data.fit_intercept), 1)[0]
        self._first = _Fit(np.nan, theta[:-1] / np.where(live, units, 1.0), theta[-1], [])

    def follow(self, strengths: np.ndarray) -> Iterator[Result]:
        """Proven fits at descending strengths. It ends early at one that it cannot prove."""
        strengths = strengths[: np.argmin(np.append((strengths > 0) & (strengths < np.inf), False))]
        first = self._first
        if not first.coef[~self._is_free].any():
            # Gradients count from the best model without penalised columns, or some would stray in.
            free = np.flatnonzero(self._is_free)
            first = (self._fit_batch(free, strengths[:1], [first], []) or [first])[0]
        entries = self._entries(self._proof.measure(self._thetas([first])))[0]
        if not np.isfinite(entries).all():
            return
        top = max(entries.max(), *strengths[:1], 1e-300)
        # The last two fits, and each column's gradient there as a share of its L1 term.
        behind, urges = [first._replace(strength=top)], [entries / top]
        # What a batch that missed a column leaves to the next: its fits, columns and urges.
        drafts: list[_Fit] = []
        needed, seen = self._is_free, np.zeros(len(entries))
        while len(strengths):
            batch = strengths[:_BATCH]
            batch = batch[batch >= min(behind[-1].strength / _FURTHEST, batch[0])]
            foreseen = np.maximum(_foreseen(behind, urges, batch[-1]), seen)
            held = self._likeliest(needed | self._is_free | (behind[-1].coef != 0), foreseen)
            if not (fits := self._fit_batch(held, batch, behind, drafts)):
                return
            measured = self._proof.measure(self._thetas(fits))
            drafts, needed, seen = [], self._is_free, np.zeros(len(entries))
            found = self._entries(measured) / batch[: len(fits), None]
            if not np.isfinite(found).all():
                return
            is_held = np.zeros(len(entries), bool)
            is_held[held] = True
            for place, fit in enumerate(fits):
                if ((found[place] > 1) & ~is_held).any():
                    # The columns so far stay too, so that every round gets further.
                    drafts, needed, seen = fits[place:], is_held, found[place:].max(axis=0)
                    break
                l1, l2 = (fit.strength * price[held] for price in self._prices)
                units = self._copies.units[held]
                gap = measured.gap(place, held, Penalty(l1 / units, l2 / units**2))
                if not gap <= self._settings.tol:
                    return
                yield Result(measured.thetas[place, None], {"loss": np.array(fit.values)}, True)
                behind, urges = [behind[-1], fit], [urges[-1], found[place]]
                strengths = strengths[1:]
            if len(fits) < len(batch) and not drafts:
                return

    def _thetas(self, fits: list[_Fit]) -> np.ndarray:
        """A row for each fit, in the user's units."""
        thetas = np.empty((len(fits), len(self._live) + 1))
        for theta, fit in zip(thetas, fits, strict=True):
            theta[:-1], theta[-1] = fit.coef * self._copies.units, fit.intercept
        return self._data.scaling.shifted(thetas, -1)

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

    @np.errstate(all="ignore")
    def _fit_batch(
        self, held: np.ndarray, batch: np.ndarray, behind: list[_Fit], drafts: list[_Fit]
    ) -> list[_Fit]:
        """Fits on the `held` columns, as far as they succeed. `drafts` were made on fewer."""
        columns, fits = self._copies[held], list(behind)
        prices, urge = Penalty(*(price[held] for price in self._prices)), None
        for place, strength in enumerate(batch.tolist()):
            penalty, last = Penalty(prices.l1 * strength, prices.l2 * strength), fits[-1]
            last = drafts[place] if place < len(drafts) else last
            coef, intercept = last.coef[held], last.intercept
            if len(fits) > 1 and place >= len(drafts):
                # Straight on in the logarithm of the strength, but not through zero.
                share, before = min(_ahead(fits, strength), 1.0), fits[-2]
                ahead = coef + share * (coef - before.coef[held])
                coef = np.where(ahead * coef > 0, ahead, 0.0)
                intercept += share * (intercept - before.intercept)
            if not (found := self._solve(columns, penalty, strength, coef, intercept, urge)):
                break
            state, values, urge = found
            coef = np.zeros(len(self._live))
            coef[held] = state.coef
            fits.append(_Fit(strength, coef, state.intercept, values))
        return fits[len(behind) :]

    def _state(
        self, coef: np.ndarray, intercept: float, scores: np.ndarray, penalty: Penalty
    ) -> _State:
        loss, gradients, h = loss_at_scores(self._copies.labels, self._data.family, scores)
        return _State(coef, intercept, scores, loss + penalty.value(coef).sum(), gradients, h)

    def _solve(
        self,
        columns: Columns,
        penalty: Penalty,
        strength: float,
        coef: np.ndarray,
        intercept: float,
        urge: np.ndarray | None,
    ) -> tuple[_State, list[float], np.ndarray] | None:
        """Proximal Newton steps on the eager columns, until none of the others wants to join.

        `urge` is each gradient as a share of its L1 term, which this takes and gives.
        """
        state = self._state(coef, intercept, self._copies.scores(columns, coef, intercept), penalty)
        values: list[float] = []
        eager = np.zeros(0, np.intp)
        while True:
            if urge is None:
                gradient = Expansion.of(columns, state.gradients, state.h).sums[0]
                urge = np.abs(gradient) / penalty.l1
                joins = ~(urge <= 1)
                joins[eager] = False
                if values and not joins.any():
                    return state, values, urge
            is_eager = (state.coef != 0) | ~(urge < WORTH_A_LOOK)
            is_eager[eager] = True
            eager, urge = np.flatnonzero(is_eager), None
            own = Penalty(penalty.l1[eager], penalty.l2[eager])
            part = state._replace(coef=state.coef[eager])
            if not (found := self._newton(some_of(columns, eager), own, strength, part, values)):
                return None
            coef[eager] = found.coef
            state = found._replace(coef=coef)

    def _newton(
        self,
        columns: Columns,
        penalty: Penalty,
        strength: float,
        state: _State,
        values: list[float],
    ) -> _State | None:
        """Steps until no subgradient exceeds tol/2 of its L1 term, which leaves a gap within tol.

        None if that takes longer than a method with a Hessian would.
        """
        data, width = self._data, len(state.coef)
        aim, shape = self._settings.tol / 2, data.shape()
        least = aim * strength * self._least_price
        # Under an L2 term the gap follows the subgradient's square.
        smooth = 10 * np.sqrt(penalty.l2 * (state.value / max(width, 1)))
        allowed = np.maximum(aim * np.maximum(penalty.l1, smooth), least)
        sweeps_left = int(min(_FREE_SWEEPS + shape.sweeps_per_hessian(width), _MOST_SWEEPS))
        subgradient = np.empty(width)
        while len(values) < min(self._settings.max_iter, _MOST_STEPS) and sweeps_left > 0:
            values.append(state.value)
            expansion = Expansion.of(columns, state.gradients, state.h)
            gradient = expansion.sums[0] + penalty.l2 * state.coef
            if width:
                shortest_subgradient(
                    state.coef[None], gradient[None], penalty.l1, subgradient[None]
                )
            worst = (np.abs(subgradient) / allowed).max(initial=0.0)
            if max(worst, data.fit_intercept * abs(expansion.intercept_gradient) / least) <= 1:
                return state
            coef, move, sweeps = expansion.minimise(
                state.coef,
                penalty,
                allowed * max(_FORCING * worst, _MARGIN),
                data.fit_intercept,
                sweeps_left,
            )
            sweeps_left, intercept = sweeps_left - sweeps, state.intercept + move
            scores = self._copies.scores(columns, coef, intercept)
            for _ in range(_MOST_HALVINGS):
                trial = self._state(coef, intercept, scores, penalty)
                if trial.value <= state.value * (1 + 1e-12):
                    break
                coef, intercept = (coef + state.coef) / 2, (intercept + state.intercept) / 2
                scores = (scores + state.scores) / 2
            else:
                return None
            state = trial
        return None


def _ahead(fits: list[_Fit], strength: float) -> float:
    """How far on `strength` lies, in units of the last step between the strengths' logarithms."""
    last = np.log(fits[-2].strength / fits[-1].strength)
    return float(np.log(fits[-1].strength / strength) / last) if last > 1e-6 else 0.0


def _foreseen(fits: list[_Fit], urges: list[np.ndarray], strength: float) -> np.ndarray:
    """The highest that each column's urge is likely to get, down to `strength`."""
    if len(fits) < 2:
        return urges[-1] * (fits[-1].strength / strength)
    return urges[-1] + np.maximum(urges[-1] - urges[-2], 0.0) * _ahead(fits, strength)
