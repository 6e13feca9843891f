"""The range and ticks of a chart's axes, and numbers as people read them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clearfit.report.charts import Axis, Dots, Histogram, Line, Numbers, Plot, Ranking, Rule

_MARGIN = 0.04
_MOST_TICKS = 6
_LARGEST = 1e140  # leaves room for margins before a float overflows
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_SUFFIXES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    log: bool
    ticks: list[float]
    labels: list[str]

    def place(self, values: Numbers | float) -> np.ndarray:
        """How far along the axis each value lies, from 0 to 1; NaN if it has no place."""
        points = np.asarray(values, dtype=float)
        if self.log:
            with np.errstate(divide="ignore", invalid="ignore"):
                share = (np.log(points) - math.log(self.low)) / math.log(self.high / self.low)
        else:
            share = (points - self.low) / (self.high - self.low)
        return np.where(np.isfinite(share), share, np.nan)


def number(value: float, digits: int = 3) -> str:
    """A number to ``digits`` significant digits, with thousands written out and a true minus."""
    if not math.isfinite(value):
        return "–"
    if 10**digits - 0.5 <= abs(value) < 1e12:
        text = f"{value:,.0f}"
    else:
        text = f"{value:#,.{digits}g}".rstrip(".") if value else "0"
    return text.replace("-", "−")


def estimate(value: float, std_error: float, unit: str = "") -> str:
    """A number with two standard errors, both rounded to the first digit of those."""
    margin = 2 * std_error
    if margin <= 1e-6 * abs(value):
        return number(value) + unit
    decimals = -math.floor(math.log10(margin))
    value, margin = round(value, decimals), math.ceil(margin * 10.0**decimals) / 10.0**decimals
    digits = max(decimals, 0)
    return f"{value:z,.{digits}f}{unit} ± {margin:,.{digits}f}".replace("-", "−")


def aligned(values: Numbers) -> list[str]:
    """Numbers with one count of decimals, which gives the largest three digits."""
    largest = float(np.nanmax(np.abs(values), initial=0.0))
    if not 1e-4 <= largest < 1e12:
        return [number(value) for value in values]
    decimals = 2 - math.floor(math.log10(largest))
    return [
        f"{round(value, decimals):z,.{max(decimals, 0)}f}".replace("-", "−") for value in values
    ]


def signed(value: float) -> str:
    return f"+{number(value)}" if value > 0 else number(value)


def percent(share: float) -> str:
    return f"{share:.1%}".replace("-", "−") if math.isfinite(share) else "–"


def plot_scales(plot: Plot) -> tuple[Scale, Scale]:
    across: list[Numbers | None] = []
    up: list[Numbers | None] = []
    for mark in plot.marks:
        match mark:
            case Line():
                across.append(mark.x)
                up += [mark.y, mark.low, mark.high]
            case Dots():
                across.append(mark.x)
                up.append(mark.y)
            case Histogram():
                across.append(mark.edges)
                up += [mark.heights, [0.0]]
            case Rule():
                (across if mark.vertical else up).append([mark.at])
    return scale_for(plot.x, across), scale_for(plot.y, up)


def ranking_scale(ranking: Ranking) -> Scale:
    parts = [part for series in ranking.series for part in (series.values, series.low, series.high)]
    return scale_for(ranking.x, [*parts, [0.0] if ranking.bars else None])


def scale_for(axis: Axis, parts: Iterable[Numbers | None]) -> Scale:
    """A scale that holds every finite value in ``parts``, or the axis's own limits."""
    given = [axis.limits] if axis.limits else [part for part in parts if part is not None]
    values = np.concatenate([np.empty(0), *given])
    values = values[(np.abs(values) < _LARGEST) & ((values > 1 / _LARGEST) | (not axis.log))]
    low, high = (float(values.min()), float(values.max())) if values.size else (1.0, 1.0)
    if axis.log:
        return _log_scale(low, high)
    if high - low <= 1e-12 * abs(high) + 1 / _LARGEST:
        reach = abs(high) / 10 if abs(high) > 1 / _LARGEST else 1.0
        low, high = low - reach, high + reach
    margin = _MARGIN * (high - low)
    low, high = low - margin * (low != 0), high + margin * (high != 0)
    ticks, labels = _date_ticks(low, high) if axis.unit == "date" else _ticks(low, high, axis.unit)
    return Scale(low, high, False, ticks, labels)


def _ticks(low: float, high: float, unit: str) -> tuple[list[float], list[str]]:
    power = 10.0 ** math.floor(math.log10((high - low) / _MOST_TICKS))
    step = next(power * k for k in (1, 2, 5, 10, 20) if (high - low) / (power * k) < _MOST_TICKS)
    if unit == "whole":
        step = max(step, 1.0)
    ticks = [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
    size, suffix = (0.01, "%") if unit == "share" else (1.0, "")
    largest = max(abs(low), abs(high))
    if largest >= 1e15 or largest < 1e-4:
        return ticks, [f"{tick:.14g}".replace("-", "−") for tick in ticks]
    if step >= 1000:
        size, suffix = next(pair for pair in _SUFFIXES if largest >= pair[0])
    decimals = max(0, -math.floor(math.log10(step / size) + 1e-9))
    labels = [f"{tick / size:.{decimals}f}{suffix}" if tick else "0" for tick in ticks]
    return ticks, [label.replace("-", "−") for label in labels]


def _log_scale(low: float, high: float) -> Scale:
    stretch = math.exp(_MARGIN * (math.log(high) - math.log(low))) if high > low * 1.001 else 2.0
    low, high = low / stretch, high * stretch
    if high < 10 * low:
        return Scale(low, high, True, *_ticks(low, high, "number"))
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for factors in ((1, 2, 5), (1, 3), (1,)):
        ticks = [k * 10.0**p for p in powers for k in factors if low <= k * 10.0**p <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    ticks = ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]
    if ticks[0] >= 0.99e-3 and ticks[-1] <= 1e5:
        return Scale(low, high, True, ticks, [f"{tick:,g}" for tick in ticks])
    return Scale(low, high, True, ticks, [_power_of_ten(tick) for tick in ticks])


def _power_of_ten(value: float) -> str:
    factor, power = f"{value:.0e}".split("e")
    return ("" if factor == "1" else f"{factor}×") + "10" + str(int(power)).translate(_SUPERSCRIPT)


def _date_ticks(low: float, high: float) -> tuple[list[float], list[str]]:
    """Up to three ticks, since dates are long, on the coarsest calendar unit that gives two."""
    ends = np.array([math.ceil(low), math.floor(high)], dtype="datetime64[s]")
    for unit in "YMDms":
        first, last = ends.astype(f"datetime64[{unit}]")
        count = int((last - first).astype(int))
        if count >= 2:
            break
    dates = first + np.arange(1, count + 1, max(1, math.ceil(count / 3)))
    seconds = dates.astype("datetime64[s]").astype(float)
    return seconds.tolist(), [str(date).rpartition("T")[2] for date in dates]
