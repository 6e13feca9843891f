"""The report as one HTML page, and its summary for a notebook cell."""

from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader

from clearfit import __version__
from clearfit.diagnosis.comparison import Comparison
from clearfit.diagnosis.display import sentence
from clearfit.diagnosis.records import SERIOUS, Diagnosis
from clearfit.report import column_charts, error_charts, markup, scales, training_charts
from clearfit.report.charts import GREY, Chart
from clearfit.report.records import Evidence
from clearfit.report.wording import (
    FINDING_TITLES,
    SCORES,
    score_text,
    tone,
)


@dataclass(frozen=True)
class ScoreRow:
    key: str  # of wording.SCORES
    train: float | None
    test: float | None
    std_error: float | None
    baseline: float | None
    naive: float | None


@dataclass(frozen=True)
class ColumnRow:
    names: list[str]  # all the columns that were treated alike
    used: bool
    treatment: str


@dataclass(frozen=True)
class Page:
    """All that a report says."""

    target: str
    data: str
    task: str
    model: str
    split: str
    class_count: int
    rows: int
    train_rows: int
    test_rows: int
    fitted_rows: int  # those that the saved model has learned from
    naive: str  # the best rule that needs no model, for rows in time
    remarks: list[str]  # on the loss, weights, exposure and time
    weighted: bool
    scores: list[ScoreRow]
    candidates: dict[str, float]  # validation error of each model tried
    candidate_metric: str
    columns: list[ColumnRow]
    notes: list[str]
    command: str
    diagnosis: Diagnosis
    evidence: Evidence


def render_page(page: Page) -> str:
    return _render("page.html", page)


def render_summary(page: Page) -> str:
    return _render("summary.html", page)


def comparison_html(comparison: Comparison) -> str:
    """A whole page for the result of ``clearfit.compare``."""
    return (
        _templates()
        .get_template("comparison.html")
        .render(
            layout=comparison.layout(),
            target=comparison.target,
            chart=training_charts.comparison_chart(comparison),
            curves=[
                (training_charts.curve_chart(x), x.layout()) for x in comparison.curves.values()
            ],
        )
    )


def _render(template: str, page: Page) -> str:
    evidence = page.evidence
    return (
        _templates()
        .get_template(template)
        .render(
            page=page,
            training=_training_figures(evidence),
            errors=_error_figures(evidence),
            importance=evidence.importance and column_charts.importance_chart(evidence.importance),
            effects=column_charts.effect_charts(evidence.effects, evidence.target),
            words=[column_charts.word_chart(words) for words in evidence.words],
            weights=evidence.coefficients
            and column_charts.coefficient_chart(evidence.coefficients),
        )
    )


def _training_figures(evidence: Evidence) -> list[Chart]:
    charts: list[Chart] = []
    if evidence.losses and len(evidence.losses.steps) > 1:
        charts.append(training_charts.loss_chart(evidence.losses))
    if evidence.path:
        charts.append(training_charts.penalty_chart(evidence.path))
        if evidence.path.names:
            charts.append(training_charts.path_chart(evidence.path))
    return charts


def _error_figures(evidence: Evidence) -> list[Chart]:
    charts: list[Chart] = []
    if residuals := evidence.residuals:
        charts.append(error_charts.prediction_chart(residuals, evidence.target))
        charts.append(error_charts.residual_chart(residuals, evidence.target))
        charts.append(error_charts.residual_histogram(residuals))
    if confusion := evidence.confusion:
        charts.append(error_charts.confusion_chart(confusion))
        charts.append(error_charts.recall_chart(confusion))
        if len(confusion.classes) > 2 and confusion.counts.trace() < confusion.counts.sum():
            charts.append(error_charts.mistake_chart(confusion))
    if evidence.calibration:
        charts.append(error_charts.calibration_chart(evidence.calibration, evidence.target))
    return charts


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("clearfit.report"),
        autoescape=True,
        trim_blocks=True,
        auto_reload=False,
        optimized=False,  # folding constants takes longer than the one rendering that it speeds up
    )
    templates.filters.update(
        number=scales.number,
        percent=scales.percent,
        count="{:,}".format,
        score=score_text,
        sentence=sentence,
    )
    templates.globals.update(
        version=__version__,
        GREY=GREY,
        SCORES=SCORES,
        tone=tone,
        FINDING_TITLES=FINDING_TITLES,
        SERIOUS=SERIOUS,
        plot_scales=scales.plot_scales,
        ranking_scale=scales.ranking_scale,
        shapes=markup.shapes,
        position=markup.position,
        span=markup.span,
        layer_name=training_charts.layer_name,
        gradient_chart=training_charts.gradient_chart,
    )
    return templates
