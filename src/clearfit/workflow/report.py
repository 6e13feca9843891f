"""The report of a table model, from what the model keeps."""

from collections import defaultdict
from pathlib import PurePath

from clearfit.errors import InputError
from clearfit.report.page import ColumnRow, Page, ScoreRow, render_page, render_summary
from clearfit.report.wording import SCORES
from clearfit.workflow.report_evidence import candidate_metric
from clearfit.workflow.table_model import TableModel


def report_html(model: TableModel) -> str:
    """The whole page."""
    return render_page(_page(model))


def summary_html(model: TableModel) -> str:
    """The verdict, findings, scores and two charts, for a notebook cell."""
    return render_summary(_page(model))


def _page(model: TableModel) -> Page:
    summary = model.summary_
    if model.diagnosis_ is None or model.evidence_ is None:
        raise InputError("This model was never scored, so it has no report. Use clearfit.fit.")
    sides = [summary[side] for side in ("train", "test", "uncertainty", "baseline")]
    return Page(
        target=model.target,
        data=PurePath(summary["data"]).name,
        task=model.task,
        model=model.choice.description,
        split=summary["split_description"],
        class_count=0 if model.classes_ is None else len(model.classes_),
        rows=summary["rows"],
        train_rows=summary["train_rows"],
        test_rows=summary["test_rows"],
        scores=[ScoreRow(key, *(s[key] for s in sides)) for key in SCORES if key in sides[0]],
        candidates={
            name: loss**0.5 if model.classes_ is None else loss
            for name, loss in model.choice.candidates.items()
        },
        candidate_metric=candidate_metric(model),
        columns=_columns(model),
        notes=summary["notes"],
        command=summary["command"],
        diagnosis=model.diagnosis_,
        evidence=model.evidence_,
    )


def _columns(model: TableModel) -> list[ColumnRow]:
    """The columns that were used and then the dropped ones, grouped by what was done to them."""
    rows = []
    for used, treatments in (True, model.encoder.descriptions), (False, model.summary_["dropped"]):
        names = defaultdict(list)
        for name, treatment in treatments.items():
            names[treatment].append(name)
        rows += [ColumnRow(alike, used, treatment) for treatment, alike in names.items()]
    return rows
