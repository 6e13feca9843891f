"""Decide from the training rows what becomes of each column."""

import calendar
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clearfit.errors import InputError
from clearfit.tables.columns.dates import DAY
from clearfit.tables.encode.encoder import Encoder
from clearfit.tables.encode.products import learn_products
from clearfit.tables.encode.steps import NO_SLOT, Levels, Number
from clearfit.tables.encode.summary import WIDEST_CODES, Summary, summarise
from clearfit.tables.encode.useless import identifier_reason, sameness_reason
from clearfit.tables.limits import MAX_FEATURES, require_within
from clearfit.tables.names import counted, names_a_key, quoted
from clearfit.tables.table import Rows, Table, spell_date, spell_number

MOST_LEVELS = 500
MOST_CODES = 32  # takes in the hours of a day and the days of a month
_ROWS_PER_CODE = 10
_NEARLY_ALL = 0.98
_CALENDAR_LABELS = {
    "month": list(calendar.month_abbr)[1:],
    "weekday": list(calendar.day_abbr),
    "hour": [str(hour) for hour in range(24)],
}


@dataclass
class _Plan:
    """What one column becomes."""

    description: str
    number: Number | None = None
    levels: list[Levels] = field(default_factory=list)


def learn_encoder(
    table: Table,
    columns: Sequence[str],
    rows: Rows = None,
    form: str = "linear",
    degree: int = 1,
    keep: Sequence[str] = (),
) -> Encoder:
    """Learn an encoder from the given rows alone. No column in ``keep`` is taken for an id.

    The "linear" form also gives small whole numbers a level each, which a "network" can do without.
    """
    kept = [table[name].name for name in keep]
    return encoder_from(summarise(table, columns, rows), form, degree, kept)


def encoder_from(
    summaries: dict[str, Summary], form: str = "linear", degree: int = 1, keep: Collection[str] = ()
) -> Encoder:
    """The encoder for columns with these summaries."""
    plans, dropped = _plan_columns(summaries, form == "linear", keep)
    if not plans:
        # In a table of x and y alone, x = 1, 2, 3, ... is the variable and no row number.
        counters = [name for name, summary in summaries.items() if summary.kind == "number"]
        plans, dropped = _plan_columns(summaries, form == "linear", counters)
    if not plans:
        reasons = "; ".join(f"{quoted(name)}: {why}" for name, why in list(dropped.items())[:6])
        raise InputError(f"No column is left to learn from ({reasons or 'only the target'}).")
    numbers = [plan.number for plan in plans.values() if plan.number]
    encoder = Encoder(
        numbers,
        learn_products(numbers, summaries, degree),
        [group for plan in plans.values() for group in plan.levels],
        [name for name, plan in plans.items() if plan.number],
        [name for name, plan in plans.items() if not plan.number],
        dropped,
        {name: plan.description for name, plan in plans.items()},
    )
    remedy = "Leave out some columns with --drop."
    require_within(encoder.width, MAX_FEATURES, "encoded features", remedy)
    return encoder


def _plan_columns(
    summaries: dict[str, Summary], codes: bool, keep: Collection[str]
) -> tuple[dict[str, _Plan], dict[str, str]]:
    plans, dropped = {}, {}
    for name, summary in summaries.items():
        kept = summary.declared or name in keep
        reason = sameness_reason(summary) or ("" if kept else identifier_reason(name, summary))
        if summary.doubt and (not reason or sameness_reason(summary)):
            raise InputError(summary.doubt)
        plan = None if reason else _plan(name, summary, codes, kept)
        if plan is None:
            reason = reason or "too few rows share a value"
            plan = _presence(name, summary, reason)
        if plan is None:
            dropped[name] = reason
        else:
            plans[name] = plan
    return plans, dropped


def _plan(name: str, summary: Summary, codes: bool, kept: bool) -> _Plan | None:
    if summary.kind == "text":
        return _categories(name, "text", summary, kept)
    if "code" in summary.counts and names_a_key(name) and not summary.declared:
        return _categories(name, "code", summary, kept)
    plan = _number(name, summary)
    if summary.kind == "date":
        _add_calendar(plan, name, summary)
    elif codes and not summary.declared:
        _add_codes(plan, name, summary)
    return plan


def _fewest_rows(summary: Summary) -> int:
    """How many rows a level needs for a feature of its own."""
    return min(max((summary.count + summary.gaps) // 200, 2), 5)


def _gap_flag(name: str, summary: Summary) -> Levels:
    return Levels(name, "text" if summary.kind == "text" else "code", [], ["(missing)"], gap=0)


def _presence(name: str, summary: Summary, reason: str) -> _Plan | None:
    """Of a column that is useless otherwise, it may still matter whether it is filled in."""
    rarer = min(summary.gaps, summary.count)
    # Stray cells were read as gaps, though they are filled in.
    if summary.doubt or rarer < max(_fewest_rows(summary), 0.02 * (summary.gaps + summary.count)):
        return None
    description = f"Only whether it is filled in is used ({reason})."
    return _Plan(description, None, [_gap_flag(name, summary)])


def _number(name: str, summary: Summary) -> _Plan:
    count, gaps, is_date = summary.count, summary.gaps, summary.kind == "date"
    fill = float(np.median(summary.sample))
    shift, rows = fill - summary.mean, count + gaps
    centre = summary.mean + shift * gaps / rows
    scale = ((summary.squares + shift**2 * (count * gaps / rows)) / rows) ** 0.5
    if np.mean(summary.sample == fill) >= _NEARLY_ALL:
        # Standardised, its few other values would be huge, and so escape the penalty.
        scale = max(scale, (summary.high - summary.low) / 2)
    # The squares of tiny numbers underflow.
    number = Number(name, fill, centre, max(scale or summary.high - summary.low, 1e-300), is_date)
    plan = _Plan("A date, used as a trend." if is_date else "A number, standardised.", number)
    if gaps:
        median = spell_date(fill) if is_date else f"{fill:.6g}"
        plan.description += f" Filled {counted(gaps, 'gap')} with the median, {median}."
    if gaps >= _fewest_rows(summary):
        plan.levels.append(_gap_flag(name, summary))
        plan.description += " A flag marks the gaps."
    return plan


def _frequent(counts: Counter[Any], fewest: int) -> list[Any]:
    """The commonest keys that reach a count, in an order that does not depend on the rows'."""
    ranked = sorted((-count, key) for key, count in counts.items() if count >= fewest)
    return sorted(key for _, key in ranked[:MOST_LEVELS])


def _categories(name: str, part: str, summary: Summary, kept: bool) -> _Plan | None:
    counts, fewest = summary.counts[part], _fewest_rows(summary)
    keys = _frequent(counts, fewest) or (_frequent(counts, 1) if kept else [])
    if not keys:
        return None
    labels = [summary.labels[key] if part == "text" else spell_number(key) for key in keys]
    description = f"A category with {counted(len(keys), 'level')}."
    gap = other = NO_SLOT
    if rare := len(counts) + summary.untracked - len(keys):
        gap = other = len(labels)
        labels.append("(other)")
        description += f" Pooled {counted(rare, 'rare level')} as (other)."
    if summary.gaps >= fewest:
        gap = len(labels)
        labels.append("(missing)")
        description += f" Its {summary.gaps:,} gaps are a level too."
    elif not summary.gaps:
        # pandas reads these words as gaps, so a later gap is most likely one of them.
        gap = next((keys.index(word) for word in ("na", "n/a", "none", "?") if word in keys), gap)
    return _Plan(description, None, [Levels(name, part, keys, labels, gap, other)])


def _add_codes(plan: _Plan, name: str, summary: Summary) -> None:
    counts = summary.counts.get("code", Counter())
    if len(counts) > MOST_CODES or summary.high - summary.low > WIDEST_CODES:
        return
    keys = _frequent(counts, _ROWS_PER_CODE)
    if len(keys) > 2:
        plan.levels.append(Levels(name, "code", keys, [spell_number(key) for key in keys]))
        plan.description += f" Its {len(keys)} common values are levels too, as they may be codes."


def _add_calendar(plan: _Plan, name: str, summary: Summary) -> None:
    """Add each cycle that the dates go through, and are fine enough to show."""
    days = (summary.high - summary.low) / DAY
    spacing = np.diff(np.unique(summary.sample // DAY)).min(initial=np.inf)
    useful = {"month": days >= 300, "weekday": days >= 13 and spacing < 7, "hour": True}
    added = []
    for part, labels in _CALENDAR_LABELS.items():
        keys = _frequent(summary.counts[part], _fewest_rows(summary))
        if useful[part] and len(keys) > 1:
            plan.levels.append(Levels(name, part, keys, [labels[int(key)] for key in keys]))
            added.append(part)
    if added:
        plan.description += f" Used as categories too: {', '.join(added)}."
