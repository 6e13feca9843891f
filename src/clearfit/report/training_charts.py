"""Charts of how a model was chosen and trained."""

from collections.abc import Sequence

import numpy as np

from clearfit.diagnosis.comparison import Comparison, Curve
from clearfit.diagnosis.records import LayerHealth
from clearfit.report.charts import (
    BLUE,
    GREY,
    ORANGE,
    PALETTE,
    Axis,
    Line,
    Mark,
    Plot,
    Ranking,
    Rule,
    Series,
)
from clearfit.report.records import Losses, PenaltyPath
from clearfit.report.scales import number


def loss_chart(losses: Losses) -> Plot:
    short = len(losses.steps) <= 20
    marks: list[Mark] = [Line(losses.steps, losses.training, "training", dotted=short)]
    caption = "The loss that training minimises, in its own units."
    if losses.validation is not None and np.isfinite(losses.validation).any():
        best = float(losses.steps[np.nanargmin(losses.validation)])
        checked = np.isfinite(losses.validation)
        steps, validation = losses.steps[checked], losses.validation[checked]
        marks.append(Line(steps, validation, "validation", ORANGE, dotted=short))
        marks.append(Rule(best, f"best: {losses.step} {best:.0f}", vertical=True))
        caption += " Validation rows are set aside from the training rows, not the test rows."
    log = _spans_decades(losses.training)
    return Plot("Loss", Axis(losses.step, "whole"), Axis("loss", log=log), marks, caption)


def _spans_decades(values: np.ndarray) -> bool:
    finite = values[np.isfinite(values)]
    return bool(finite.size and finite.max() > 20 * finite.min() > 0)


def penalty_chart(path: PenaltyPath) -> Plot:
    low, high = path.errors - path.std_errors, path.errors + path.std_errors
    line = Line(path.penalties, path.errors, "validation", ORANGE, low, high)
    caption = "The band spans one standard error."
    chosen = Rule(path.chosen, f"chosen: {path.parameter} = {path.chosen:.3g}", vertical=True)
    return Plot(
        "Choice of penalty", _penalty_axis(path), Axis(path.metric), [line, chosen], caption
    )


def path_chart(path: PenaltyPath) -> Plot:
    """The leading coefficients are named and coloured, and drawn over the rest."""
    curves = path.coefficients.T
    named = [Line(path.penalties, *line) for line in zip(curves, path.names, PALETTE, strict=False)]
    rest = [Line(path.penalties, curve, colour=f"{GREY}70") for curve in curves[len(named) :]]
    return Plot(
        "Regularisation path",
        _penalty_axis(path),
        Axis("coefficient"),
        [*rest, *named, Rule(path.chosen, vertical=True)],
        "Per standard deviation of each feature; with several classes, their combined size. "
        "The dashed line marks the chosen penalty.",
    )


def _penalty_axis(path: PenaltyPath) -> Axis:
    side = "left" if path.parameter == "C" else "right"
    return Axis(f"{path.parameter} (stronger penalty to the {side})", log=True)


def layer_name(layer: LayerHealth, layers: Sequence[LayerHealth]) -> str:
    return "output" if layer is layers[-1] else f"hidden {layer.layer}"


def gradient_chart(layers: Sequence[LayerHealth]) -> Ranking:
    sizes = np.array([layer.gradient_size for layer in layers])
    usable = sizes[np.isfinite(sizes) & (sizes > 0)]
    # At least two decades, so that a healthy network's small differences look small.
    limits = (usable.min() / 10, usable.max() * 10) if usable.size else None
    return Ranking(
        "Gradient size by layer",
        [layer_name(layer, layers) for layer in layers],
        Axis("typical gradient of the loss in one weight", log=True, limits=limits),
        [Series(sizes)],
        [_layer_text(layer) for layer in layers],
        bars=False,
        caption="Layers learn at a similar pace when these lie within a few powers of ten.",
    )


def _layer_text(layer: LayerHealth) -> str:
    shares = {"dead": layer.dead_share, "saturated": layer.saturated_share}
    faults = [f"{share:.0%} {fault}" for fault, share in shares.items() if share >= 0.005]
    return ", ".join([number(layer.gradient_size), *faults])


def curve_chart(curve: Curve) -> Plot:
    lines = []
    sides = [("training", curve.train, BLUE), ("validation", curve.validation, ORANGE)]
    for name, folds, colour in sides:
        mean, spread = folds.mean(axis=1), folds.std(axis=1, ddof=min(folds.shape[1] - 1, 1))
        lines.append(
            Line(curve.values, mean, name, colour, mean - spread, mean + spread, dotted=True)
        )
    limits, rules = _near_the_best(lines), []
    if curve.best is not None:
        rules.append(Rule(curve.best, f"best: {curve.best:,g}", vertical=True))
    if limits is None or limits[0] <= curve.baseline <= limits[1]:
        rules.append(Rule(curve.baseline, "baseline"))
    kind = "Learning" if curve.parameter == "rows" else "Validation"
    unit = "whole" if curve.values.dtype.kind in "iu" else "number"
    return Plot(
        f"{kind} curve of {curve.model}",
        Axis(curve.label, unit, curve.log_scale),
        Axis(curve.metric, limits=limits),
        [*rules, *lines],
        f"{curve.conclusion} Bands span one standard deviation over the folds.",
    )


def _near_the_best(lines: list[Line]) -> tuple[float, float] | None:
    """The range of a curve's errors, without the fits so bad that they would flatten the rest."""
    train, validation = (np.array([line.y, line.low, line.high]) for line in lines)
    if np.isnan(validation[0]).all():
        return None
    best = np.nanargmin(validation[0])
    middle = min(np.nanmedian(validation[0]), 2 * validation[0, best])
    reach = max(middle, validation[2, best]) - min(train[0, best], validation[1, best])
    readable = validation[2] <= validation[2, best] + 3 * reach
    shown = np.concatenate([train[:, readable], validation[:, readable]])
    return max(float(shown.min()), 0.0), float(shown.max())


def comparison_chart(comparison: Comparison) -> Ranking:
    models = comparison.models
    means, spreads = np.array([[model.mean, model.spread] for model in models]).T
    colours = [BLUE if model.within_noise else GREY for model in models]
    return Ranking(
        f"Error in predicting {comparison.target}",
        [model.name for model in models],
        Axis(f"{comparison.metric}, lower is better (blue: within noise of the best)"),
        [Series(means, colour=colours, low=means - spreads, high=means + spreads)],
        [number(mean) for mean in means],
        bars=False,
        caption="Lines span one standard deviation over the folds.",
    )
