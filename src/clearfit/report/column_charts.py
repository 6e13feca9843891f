"""Charts of what a model does with each column."""

from collections.abc import Sequence

import numpy as np

from clearfit.report.charts import (
    BLUE,
    GREY,
    ORANGE,
    PALETTE,
    Axis,
    Grid,
    Line,
    Plot,
    Ranking,
    Series,
)
from clearfit.report.records import Coefficients, Effect, Importance, Words
from clearfit.report.scales import aligned, estimate, number, percent, signed


def importance_chart(importance: Importance, top: int = 20) -> Ranking:
    rises, noise = importance.rises[:top], 2 * importance.std_errors[:top]
    caption = (
        f"On {importance.rows:,} rows, each column in turn gets the values of other rows. Lines "
        "span two standard errors; a grey bar is within noise. Columns that carry the same "
        "information can stand in for each other, or exaggerate each other."
    )
    if len(rises) < importance.columns:
        caption += f" These are the leading {len(rises)} of {importance.columns:,} columns."
    colours = [BLUE if clear else GREY for clear in rises > noise]
    return Ranking(
        "Permutation importance",
        importance.names[:top],
        Axis(f"rise in {importance.metric} when shuffled"),
        [Series(rises, colour=colours, low=rises - noise, high=rises + noise)],
        aligned(rises),
        caption=caption,
    )


def effect_charts(effects: Sequence[Effect], target: str) -> list[Plot | Ranking]:
    """One chart for each effect, all on one scale so that their sizes can be compared."""
    if not effects:
        return []
    outputs = np.concatenate([effect.outputs.ravel() for effect in effects])
    limits = (float(outputs.min()), float(outputs.max()))
    return [effect_chart(effect, target, limits) for effect in effects]


def effect_chart(
    effect: Effect, target: str, limits: tuple[float, float] | None = None
) -> Plot | Ranking:
    several = len(effect.classes) > 1
    if not effect.classes:
        output = Axis(f"predicted {target}", limits=limits)
    elif several:
        output = Axis("chance of each class", "share", limits=limits)
    else:
        output = Axis(f"chance that {target} is {effect.classes[0]}", "share", limits=limits)
    errors = np.zeros_like(effect.outputs) if effect.std_errors is None else effect.std_errors
    low, high = effect.outputs - 2 * errors, effect.outputs + 2 * errors
    labels = effect.classes if several else [""]
    curves = list(zip(effect.outputs.T, labels, PALETTE, low.T, high.T, strict=False))
    caption = f"Estimated on {effect.rows:,} rows." if errors.any() else ""
    if effect.kind != "text":
        whole = bool(np.all(effect.values == np.round(effect.values)))
        unit = "date" if effect.kind == "date" else "whole" if whole else "number"
        lines = [Line(effect.values, *curve, dotted=True) for curve in curves]
        return Plot(effect.column, Axis(unit=unit), output, lines, caption)
    if effect.level_count > len(effect.levels):
        caption += (
            f" Of {effect.level_count:,} levels, these are the commonest, and the highest and "
            "lowest of those that are not rare."
        )
    size, sign = (100, "%") if effect.classes else (1, "")
    pairs = zip(size * effect.outputs[:, 0], size * errors[:, 0], strict=True)
    texts = [] if several else [estimate(value, error, sign) for value, error in pairs]
    series = [Series(*curve[:3]) for curve in curves]
    return Ranking(effect.column, effect.levels, output, series, texts, False, caption.strip())


def word_chart(words: Words) -> Ranking:
    names = words.words
    if words.classes:
        names = [f"{word} → {label}" for word, label in zip(names, words.classes, strict=True)]
    return Ranking(
        f"Words that matter in {words.column}",
        names,
        Axis(f"added to {words.unit}"),
        [Series(words.effects, colour=[ORANGE if size < 0 else BLUE for size in words.effects])],
        [f"in {percent(share)}" for share in words.shares],
        caption="What each word adds through the linear part of the model, in the rows that hold "
        "it; beside it, how many rows do. Its pieces and pairs add to that.",
    )


def coefficient_chart(weights: Coefficients, top: int = 25) -> Ranking | Grid:
    values, names = weights.values[:top], weights.names[:top]
    title = f"Coefficients of {weights.model}"
    caption = f"Each figure is the change in {weights.unit} per unit of the feature"
    sizes, measure = values, "coefficient"
    if weights.steps is None:
        caption += ", the others held still."
    else:
        sizes, measure = values * weights.steps[:top, None], "effect of a typical change"
        caption += (
            f", the others held still. {'Shades' if weights.classes else 'Bars'} put them on one "
            "scale: the change for one standard deviation of the feature."
        )
    if not weights.classes:
        caption += f" The intercept is {number(weights.intercepts[0], 4)}."
    if len(names) < weights.features:
        caption += f" These are the leading {len(names)} of {weights.features:,} features."
    if weights.zeros:
        caption += f" Features with a coefficient of exactly zero: {weights.zeros:,}."
    if weights.classes:
        shades = sizes / (np.abs(sizes).max() or 1.0)
        texts = [[number(value, 2) for value in row] for row in values]
        return Grid(title, "feature", names, "class", weights.classes, shades, texts, caption)
    series = Series(sizes[:, 0], colour=[ORANGE if size < 0 else BLUE for size in sizes[:, 0]])
    figures = [signed(value) for value in values[:, 0]]
    return Ranking(title, names, Axis(measure), [series], figures, caption=caption)
