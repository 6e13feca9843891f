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
from clearfit.report.records import Coefficients, Effect, Importance
from clearfit.report.scales import aligned, number, percent, signed


def importance_chart(importance: Importance, top: int = 20) -> Ranking:
    rises, noise = importance.rises[:top], 2 * importance.std_errors[:top]
    caption = (
        f"Each column is shuffled in turn on {importance.rows:,} rows. Lines span two "
        "standard errors; a grey bar is within noise. Columns that carry the same information "
        "can stand in for each other, or exaggerate each other."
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
    curves = list(zip(effect.outputs.T, effect.classes if several else [""], PALETTE, strict=False))
    if effect.kind == "text":
        write = percent if effect.classes else number
        texts = [] if several else [write(value) for value in effect.outputs[:, 0]]
        series = [Series(*curve) for curve in curves]
        return Ranking(effect.column, effect.levels, output, series, texts, bars=False)
    whole = bool(np.all(effect.values == np.round(effect.values)))
    unit = "date" if effect.kind == "date" else "whole" if whole else "number"
    lines = [Line(effect.values, *curve, dotted=True) for curve in curves]
    return Plot(effect.column, Axis(unit=unit), output, lines)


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
