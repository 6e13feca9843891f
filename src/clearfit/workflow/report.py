"""The report of a table model, from what the model keeps."""

from collections import defaultdict
from pathlib import PurePath

from clearfit.errors import InputError
from clearfit.report.page import ColumnRow, Page, ScoreRow, render_page, render_summary
from clearfit.report.wording import SCORES
from clearfit.workflow.table_predictor import TablePredictor


def report_html(model: TablePredictor) -> str:
    """The whole page."""
    return render_page(_page(model))


def summary_html(model: TablePredictor) -> str:
    """The verdict, findings, scores and two charts, for a notebook cell."""
    return render_summary(_page(model))


def class_names(model: TablePredictor) -> list[str]:
    return [] if model.classes_ is None else [str(label) for label in model.classes_]


def validation_metric(model: TablePredictor) -> str:
    """The name of the error by which models and penalties were chosen."""
    return model.objective.error_name + " of the logarithm" * model.log_target


def _page(model: TablePredictor) -> Page:
    summary = model.summary_
    if model.diagnosis_ is None or model.evidence_ is None:
        raise InputError("This model was never scored, so it has no report. Use clearfit.fit.")
    sides = [summary[side] for side in ("train", "test", "uncertainty", "baseline")]
    naive = summary.get("naive") or {}
    return Page(
        target=model.target,
        data=PurePath(summary["data"]).name,
        task=model.task,
        model=model.choice.description,
        split=summary["split_description"],
        class_count=len(class_names(model)),
        rows=summary["rows"],
        train_rows=summary["train_rows"],
        test_rows=summary["test_rows"],
        fitted_rows=summary.get("fitted_rows", summary["train_rows"]),
        naive=naive.get("description", ""),
        remarks=_remarks(model),
        weighted=model.weight is not None,
        scores=[
            ScoreRow(key, *(side.get(key) for side in (*sides, naive)))
            for key in SCORES
            if key in summary["test"]
        ],
        candidates={name: model.objective.error(x) for name, x in model.choice.candidates.items()},
        candidate_metric=validation_metric(model),
        columns=_columns(model),
        notes=summary["notes"],
        command=summary["command"],
        diagnosis=model.diagnosis_,
        evidence=model.evidence_,
    )


def _remarks(model: TablePredictor) -> list[str]:
    """What changes the meaning of the scores."""
    objective = model.objective
    remarks = [
        objective.log_link
        and f"The loss is {objective.name.capitalize()} deviance, and effects multiply",
        model.exposure and f"Predictions are proportional to {model.exposure}",
        model.weight and f"Rows are weighted by {model.weight}",
        objective.class_count == 2 and f"The class to be picked out is {model.positive}",
        model.summary_.get("time"),
    ]
    return [remark for remark in remarks if remark]


def _columns(model: TablePredictor) -> list[ColumnRow]:
    """The columns that were used and then the dropped ones, grouped by what was done to them."""
    rows = []
    for used, treatments in (True, model.encoder.descriptions), (False, model.summary_["dropped"]):
        names = defaultdict(list)
        for name, treatment in treatments.items():
            names[treatment].append(name)
        rows += [ColumnRow(alike, used, treatment) for treatment, alike in names.items()]
    return rows
