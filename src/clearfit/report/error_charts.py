"""Charts of the errors that a model makes."""

import numpy as np

from clearfit.report.charts import (
    GREY,
    ORANGE,
    Axis,
    Dots,
    Grid,
    Histogram,
    Line,
    Plot,
    Ranking,
    Rule,
    Series,
)
from clearfit.report.records import Calibration, Confusion, Residuals
from clearfit.report.scales import number, percent


def prediction_chart(residuals: Residuals, target: str) -> Plot:
    both = np.concatenate([residuals.predicted, residuals.actual])
    ends = [both.min(), both.max()]
    fullest = max(residuals.counts.max(), 3)
    strength = 0.12 + 0.88 * np.sqrt(residuals.counts / fullest)
    return Plot(
        "Actual against predicted",
        Axis(f"predicted {target}"),
        Axis("actual"),
        [
            Dots(residuals.predicted, residuals.actual, strength),
            Line(ends, ends, colour=GREY, dashed=True),
        ],
        "A stronger dot stands for more rows. A perfect model would put them all on the line.",
    )


def residual_chart(residuals: Residuals, target: str) -> Plot:
    low, median, high = residuals.quantiles.T
    return Plot(
        "Residuals by prediction",
        Axis(f"predicted {target}"),
        Axis("actual − predicted"),
        [Rule(0.0), Line(residuals.centres, median, low=low, high=high, dotted=True)],
        "The median residual, in a band that holds eight rows in ten. A bend means a pattern "
        "that the model misses; a wider band, less certain predictions.",
    )


def residual_histogram(residuals: Residuals) -> Plot:
    return Plot(
        "Size of the residuals",
        Axis("actual − predicted"),
        Axis("share of rows", "share"),
        [Histogram(residuals.edges, residuals.shares), Rule(0.0, vertical=True)],
        f"Of {residuals.counts.sum():,.0f} predictions, half are within "
        f"{number(residuals.typical)} of the actual value, and nine in ten within "
        f"{number(residuals.large)}.",
    )


def confusion_chart(confusion: Confusion) -> Grid:
    counts = confusion.counts
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    # Even one mistake shows, on white and on black.
    wrong = (counts > 0) * (0.2 + 0.8 * np.sqrt(shares))
    shades = np.where(np.eye(len(counts), dtype=bool), shares, -wrong)
    blank = "" if len(counts) > 8 else "0"
    return Grid(
        "Confusion matrix",
        "actual",
        confusion.classes,
        "predicted",
        confusion.classes,
        shades,
        [[f"{count:,}" if count else blank for count in row] for row in counts.tolist()],
        f"Of {counts.sum():,} rows, blue ones are right and orange ones wrong. A deeper shade is "
        "a larger share of the actual class.",
    )


def recall_chart(confusion: Confusion, top: int = 8) -> Ranking:
    """The classes that are recognised least often, worst first."""
    sizes = confusion.counts.sum(axis=1)
    shares = confusion.counts.diagonal() / np.maximum(sizes, 1)
    present = np.flatnonzero(sizes)
    shown = present[np.argsort(shares[present], kind="stable")[:top]]
    low, high = _share_interval(shares[shown], sizes[shown])
    return Ranking(
        "Recall by class" if len(shown) == len(present) else "Classes with the lowest recall",
        [confusion.classes[index] for index in shown],
        Axis("share of the class's rows that were recognised", "share", limits=(0.0, 1.0)),
        [Series(shares[shown], low=low, high=high)],
        [f"{percent(shares[index])} of {sizes[index]:,}" for index in shown],
        caption="Lines span two standard errors.",
    )


def _share_interval(shares: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval at two standard errors, which stays honest at shares of 0 and 1."""
    centre = (shares * counts + 2) / (counts + 4)
    reach = 2 * np.sqrt(shares * (1 - shares) * counts + 1) / (counts + 4)
    return centre - reach, centre + reach


def mistake_chart(confusion: Confusion, top: int = 8) -> Ranking:
    """The fullest cells off the diagonal, which are hard to spot in a large matrix."""
    wrong = confusion.counts * ~np.eye(len(confusion.counts), dtype=bool)
    leading = np.argsort(-wrong, axis=None, kind="stable")[: min(top, np.count_nonzero(wrong))]
    pairs = zip(*np.unravel_index(leading, wrong.shape), strict=True)
    counts = wrong.flat[leading]
    return Ranking(
        "Most frequent mistakes",
        [f"{confusion.classes[a]} taken for {confusion.classes[b]}" for a, b in pairs],
        Axis("rows", "whole"),
        [Series(counts, colour=ORANGE)],
        [f"{count:,}" for count in counts],
        caption=f"These are {counts.sum():,} of the {wrong.sum():,} mistakes.",
    )


def calibration_chart(calibration: Calibration, target: str) -> Plot:
    observed, counts = calibration.observed, calibration.counts
    low, high = _share_interval(observed, counts)
    if calibration.positive is None:
        stated, happened = "stated chance of the predicted class", "share that was right"
    else:
        stated = f"stated chance that {target} is {calibration.positive}"
        happened = "share where it was"
    top = min(1.0, 1.2 * float(max(calibration.stated.max(), high.max())))
    return Plot(
        "Calibration",
        Axis(stated, "share", limits=(0.0, top)),
        Axis(happened, "share", limits=(0.0, top)),
        [
            Line([0, top], [0, top], colour=GREY, dashed=True),
            Line(calibration.stated, observed, low=low, high=high, dotted=True),
        ],
        "Where the band covers the dashed line, the probabilities can be taken at face value. "
        "The band spans two standard errors.",
    )
