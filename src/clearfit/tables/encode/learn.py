"""Decide from the training rows what becomes of each column."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.dates import DAY
from clearfit.tables.columns.levels import as_text
from clearfit.tables.encode.blocks import NO_SLOT
from clearfit.tables.encode.calendar import PARTS
from clearfit.tables.encode.encoder import Encoder
from clearfit.tables.encode.keys import ABSENT, find
from clearfit.tables.encode.levels import Codes, Levels
from clearfit.tables.encode.numbers import Numbers, Products, require_degree
from clearfit.tables.encode.profile import NumberProfile, TextProfile
from clearfit.tables.encode.steps import DenseStep, IndexStep, SparseStep
from clearfit.tables.encode.summary import WIDEST_CODES, Summary, commonest, summarise
from clearfit.tables.encode.terms import Terms, unknown_share
from clearfit.tables.encode.useless import holds_names, identifier_reason, sameness_reason
from clearfit.tables.names import counted, names_a_key, quoted
from clearfit.tables.table import Rows, Table, spell_date

MOST_CODES = 32  # takes in the hours of a day and the days of a month
_ROWS_PER_CODE = 10
# A text that only one row has may be somebody's name, unless its column is declared a category.
_ROWS_PER_LEVEL = 2
# Words add nothing to a level that has this many rows.
_WELL_KNOWN = 20
_FEW_LEVELS = 20
# Pieces, which cost six times as much as words, pay where this share of the words is unknown.
_OFTEN_UNKNOWN = 0.01
# pandas reads these words as gaps.
_READ_AS_GAPS = pl.Series(["na", "n/a", "none", "?"])
_MISSING, _OTHER = pl.Series(["(missing)"]), pl.Series(["(other)"])


@dataclass
class _Plan:
    """What one column becomes."""

    description: str
    numeric: bool = False
    categorical: bool = False
    index: list[IndexStep] = field(default_factory=list)
    sparse: list[SparseStep] = field(default_factory=list)
    level_counts: np.ndarray = field(default_factory=lambda: np.empty(0))  # by slot
    words: Terms | None = None


def learn_encoder(
    table: Table,
    columns: Sequence[str],
    rows: Rows = None,
    degree: int = 1,
    keep: Sequence[str] = (),
    text: Sequence[str] = (),
) -> Encoder:
    """Learn an encoder from the given rows alone.

    No column in ``keep`` is taken for an id, and those in ``text`` are free text.
    """
    keep, text = ([table[name].name for name in names] for names in (keep, text))
    return encoder_from(summarise(table, columns, rows), degree, keep, text)


def encoder_from(
    summaries: dict[str, Summary],
    degree: int = 1,
    keep: Collection[str] = (),
    text: Collection[str] = (),
) -> Encoder:
    """The encoder for columns with these summaries."""
    require_degree(degree)
    plans, dropped = _plan_columns(summaries, keep, text)
    if not plans:
        # In a table of x and y alone, x = 1, 2, 3, ... is the variable and no row number.
        counters = [name for name, summary in summaries.items() if summary.kind == "number"]
        # Likewise, names that stand alone are what there is to learn from.
        wordy = [name for name, summary in summaries.items() if _has_phrases(summary)]
        plans, dropped = _plan_columns(summaries, counters, [*text, *wordy])
    if not plans:
        reasons = "; ".join(f"{quoted(name)}: {why}" for name, why in list(dropped.items())[:6])
        raise InputError(f"No column is left to learn from ({reasons or 'only the target'}).")
    numeric = {name: summaries[name] for name, plan in plans.items() if plan.numeric}
    dense: list[DenseStep] = [Numbers.learn(numeric)] if numeric else []
    factors = {name: summary for name, summary in numeric.items() if summary.kind == "number"}
    if degree > 1 and factors and (products := Products.learn(factors, degree)).width:
        dense.append(products)
    first_steps = accumulate((len(plan.index) for plan in plans.values()), initial=0)
    return Encoder(
        dense,
        [step for plan in plans.values() for step in plan.index],
        [step for plan in plans.values() for step in plan.sparse],
        list(numeric),
        [name for name, plan in plans.items() if plan.categorical],
        dropped,
        {name: plan.description for name, plan in plans.items()},
        NumberProfile.learn(numeric) if numeric else None,
        [
            TextProfile.learn(name, summaries[name], step, plan.level_counts, plan.words)
            for (name, plan), step in zip(plans.items(), first_steps, strict=False)
            if not plan.numeric
        ],
    )


def is_identifier(name: str, summary: Summary) -> bool:
    """Whether the column varies, but only names its rows."""
    named = not sameness_reason(summary) and identifier_reason(name, summary)
    return bool(named) and not _is_free_text(name, summary)


def _plan_columns(
    summaries: dict[str, Summary], keep: Collection[str], text: Collection[str]
) -> tuple[dict[str, _Plan], dict[str, str]]:
    plans, dropped = {}, {}
    for name, summary in summaries.items():
        if name in text and summary.kind != "text":
            raise InputError(f"Column {quoted(name)} was read as {summary.kind}s, not as text.")
        kept = summary.declared or name in keep
        same = sameness_reason(summary)
        reason = same or ("" if kept else identifier_reason(name, summary))
        if summary.doubt and (same or not reason):
            raise InputError(summary.doubt)
        is_free_text = not same and (name in text or _is_free_text(name, summary, kept))
        plan = None if reason else _plan(name, summary, kept and not is_free_text)
        if is_free_text:
            plan = _with_terms(plan, name, summary)
        elif reason and not same and _has_phrases(summary):
            reason = "an id: it seems to hold names; --text would use their words"
        reason = reason or "too few rows share a value"
        if plan := plan or _presence(name, summary, reason):
            plans[name] = plan
        else:
            dropped[name] = reason
    return plans, dropped


def _plan(name: str, summary: Summary, kept: bool) -> _Plan | None:
    if summary.kind == "text" or (summary.coded and names_a_key(name) and not summary.declared):
        return _categories(name, summary, kept)
    plan = _number(name, summary)
    if summary.kind == "date":
        _add_calendar(plan, name, summary)
    elif summary.coded and not summary.declared:
        _add_codes(plan, name, summary)
    return plan


def _fewest_rows(summary: Summary) -> int:
    """How many rows a gap or a part of the calendar needs for a feature of its own."""
    return min(max((summary.count + summary.gaps) // 200, 2), 5)


def _gap_flag(name: str, summary: Summary) -> IndexStep:
    if summary.kind == "text":
        return Levels(name, _MISSING.clear(), _MISSING, gap=0)
    return Codes(name, np.empty(0), _MISSING, gap=0)


def _flag_gaps(plan: _Plan, name: str, summary: Summary) -> None:
    if summary.gaps >= _fewest_rows(summary):
        plan.index.append(_gap_flag(name, summary))
        plan.description += " A flag marks the gaps."


def _presence(name: str, summary: Summary, reason: str) -> _Plan | None:
    """Of a column that is useless otherwise, it may still matter whether it is filled in."""
    rarer = min(summary.gaps, summary.count)
    # Stray cells were read as gaps, though they are filled in.
    if summary.doubt or rarer < max(_fewest_rows(summary), 0.02 * (summary.gaps + summary.count)):
        return None
    description = f"Only whether it is filled in is used ({reason})."
    return _Plan(description, categorical=True, index=[_gap_flag(name, summary)])


def _number(name: str, summary: Summary) -> _Plan:
    is_date = summary.kind == "date"
    plan = _Plan("A date, used as a trend." if is_date else "A number, standardised.", numeric=True)
    if summary.gaps:
        median = spell_date(summary.median) if is_date else f"{summary.median:.6g}"
        plan.description += f" Filled {counted(summary.gaps, 'gap')} with the median, {median}."
    _flag_gaps(plan, name, summary)
    return plan


def _categories(name: str, summary: Summary, kept: bool) -> _Plan | None:
    counts, is_text = summary.level_counts, summary.kind == "text"
    keeps_all = not is_text or (kept and (summary.declared or not summary.repeated))
    chosen = commonest(counts, 1 if keeps_all else _ROWS_PER_LEVEL)
    if not len(chosen):
        return None
    description = f"A category with {counted(len(chosen), 'level')}."
    added, gap, other = [], NO_SLOT, NO_SLOT
    if rare := summary.distinct - len(chosen):
        gap = other = len(chosen)
        added.append(_OTHER)
        description += f" Pooled {counted(rare, 'rare level')} as (other)."
    if summary.gaps >= _fewest_rows(summary):
        gap = len(chosen) + len(added)
        added.append(_MISSING)
        description += f" Its {summary.gaps:,} gaps are a level too."
    step: IndexStep
    if is_text:
        chosen = chosen[summary.texts.keys.gather(chosen).arg_sort()]
        keys, labels = summary.texts.keys.gather(chosen), summary.texts.labels.gather(chosen)
        if not summary.gaps:
            # A later gap is then most likely one of these levels.
            gap = next((int(at) for at in find(keys, _READ_AS_GAPS) if at != ABSENT), gap)
        step = Levels(name, keys, pl.concat([labels, *added]), gap, other)
    else:
        codes = summary.codes["code"].keys[chosen]
        step = Codes(name, codes, pl.concat([as_text(pl.Series(codes)), *added]), gap, other)
    return _Plan(description, categorical=True, index=[step], level_counts=counts[chosen])


def _is_free_text(name: str, summary: Summary, kept: bool = False) -> bool:
    return _has_phrases(summary) and (kept or not holds_names(name, summary))


def _has_phrases(summary: Summary) -> bool:
    """Whether the cells have several words, and many rows have a cell that few others share."""
    return (
        summary.kind == "text"
        and not summary.declared
        and summary.distinct > min(_FEW_LEVELS, summary.count / 2)
        and summary.share_in_levels_of(_WELL_KNOWN) < 0.9
        and summary.words >= 2
    )


def _with_terms(plan: _Plan | None, name: str, summary: Summary) -> _Plan | None:
    """Add the column's words to its levels, if it has any."""
    words = Terms.learn(name, "word", summary.texts)
    steps, description = [words], f"{words.width:,} words and pairs of words"
    if unknown_share(summary.texts) >= _OFTEN_UNKNOWN:
        steps.append(Terms.learn(name, "piece", summary.texts))
        description += f", and {steps[-1].width:,} pieces of words"
    if not any(step.width for step in steps):
        return plan
    if plan:
        plan.description += f" Used as free text too: {description}."
    else:
        plan = _Plan(f"Free text: {description}.")
        _flag_gaps(plan, name, summary)
    plan.words = words if words.width else None
    plan.sparse += [step for step in steps if step.width]
    return plan


def _add_codes(plan: _Plan, name: str, summary: Summary) -> None:
    if summary.distinct > MOST_CODES or summary.high - summary.low > WIDEST_CODES:
        return
    keys = summary.codes["code"].keys[summary.level_counts >= _ROWS_PER_CODE]
    if len(keys) > 2:
        plan.index.append(Codes(name, keys, pl.Series([f"{key:.0f}" for key in keys])))
        plan.description += f" Its {len(keys)} common values are levels too, as they may be codes."


def _add_calendar(plan: _Plan, name: str, summary: Summary) -> None:
    """Add each cycle that the dates go through, and are fine enough to show."""
    days, present = (summary.high - summary.low) / DAY, np.unique(summary.sample // DAY)
    spacing = np.diff(present).min(initial=np.inf)
    useful = {"month": days >= 300, "weekday": days >= 13 and spacing < 7, "hour": True}
    # The other parts are for holidays, which only daily rows of several years can show.
    shows_holidays = days >= 2 * 365 and len(present) > days / 2
    added = []
    for part, (keys, counts) in summary.codes.items():
        keys = keys[(counts >= _fewest_rows(summary)) & (keys >= 0)]
        if useful.get(part, shows_holidays) and len(keys) > 1:
            labels = pl.Series(PARTS[part].labels).gather(keys.astype(np.intp))
            plan.index.append(Codes(name, keys, labels, part=part))
            added.append(part)
    if added:
        plan.description += f" Used as categories too: {', '.join(added)}."
