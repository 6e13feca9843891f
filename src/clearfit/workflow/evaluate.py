"""Score a saved model on new rows, and judge that against its score when it was fitted."""

from dataclasses import asdict
from typing import Any

from clearfit.diagnosis.display import figure
from clearfit.diagnosis.records import Finding
from clearfit.evaluation.metrics import Scores
from clearfit.evaluation.rows import Scored
from clearfit.tables import ReadOptions
from clearfit.tables.encode.drift import Watch
from clearfit.tables.names import listed
from clearfit.workflow.assess import assess, notes_on_errors
from clearfit.workflow.decisions import decision
from clearfit.workflow.options import Source
from clearfit.workflow.prepare import read_test_rows
from clearfit.workflow.table_predictor import TablePredictor, warn_of

# A change in the error counts when it passes this many standard errors and this share. The mean
# of a few losses is skewed, so two standard errors would raise false alarms.
_STANDARD_ERRORS, _SHARE = 3.0, 0.05
_FEW_ROWS = 10


def evaluate(
    model: TablePredictor,
    data: Source,
    reading: ReadOptions,
    positive: object,
    threshold: float | None,
) -> dict[str, Any]:
    objective, threshold = decision(model, positive, threshold)
    watch = Watch(model.encoder, model.time)
    rows, counts, notes = read_test_rows(
        data, reading, model.schema, model.columns, model.roles, watch
    )
    warn_of(drifts := watch.findings())
    scored = Scored(rows.targets, model.outputs(rows.table, rows.index))
    record = {
        "task": model.task,
        "target": model.target,
        "positive": None if model.classes_ is None else model.classes_.tolist()[objective.positive],
        "threshold": threshold,
        "rows": counts.rows,
        "rows_without_target": counts.without_target,
        "model": model.choice.model,
        **assess(objective, model.baseline, model.classes_, scored, threshold),
        "at_fit": _at_fit(model, objective.positive, threshold),
    }
    verdict, findings = _judged(model, record)
    if drifts:
        # A column that has changed is the likely cause of a worse score.
        findings = [Finding(d.code, d.message, [*d.columns], d.remedy) for d in drifts]
        verdict += f" Unlike in training: {listed(drift.columns[0] for drift in drifts)}."
    return record | {
        "verdict": verdict,
        "findings": [asdict(finding) for finding in findings],
        "notes": [*notes, *counts.notes, *notes_on_errors(objective, scored)],
    }


def _at_fit(model: TablePredictor, positive: int, threshold: float | None) -> Scores | None:
    """The test scores of the fit, less those that another class or threshold makes unlike."""
    if not model.summary_:
        return None
    is_unlike = {
        "average_precision": positive != model.objective.positive,
        "accuracy": threshold is not None and (threshold, model.objective.class_count) != (0.5, 2),
    }
    return {key: None if is_unlike.get(key) else x for key, x in model.summary_["test"].items()}


def _judged(model: TablePredictor, record: dict[str, Any]) -> tuple[str, list[Finding]]:
    objective, fit, rows = model.objective, model.summary_, record["test_rows"]
    key, name = objective.error_key, objective.error_name
    if record["test"][key] is None or (fit and fit["test"][key] is None):
        key, name = "rmse", "RMSE"
    now, guess = record["test"][key], record["baseline"][key]
    beside_guess = f"guessing without any column gives {figure(guess)}"
    if not fit:
        return f"The {name} is {figure(now)}; {beside_guess}.", []
    then = fit["test"][key]
    figures = f"its {name} is {figure(now)}, against {figure(then)} when it was fitted"
    # How far the two would differ by luck, if these rows were like the test rows.
    luck = (fit["uncertainty"][key] or then) * (1 + fit["test_rows"] / rows) ** 0.5
    margin = max(_STANDARD_ERRORS * luck, _SHARE * then)
    if rows < _FEW_ROWS:
        return f"These are too few rows to judge the model by: {figures}.", []
    if now > then + margin:
        useless = f" That is no better than the baseline: {beside_guess}." * (now >= guess)
        finding = Finding(
            "drift",
            f"The {name} is {now / then:.3g} times that on the test rows of the fit."
            if then
            else f"The {name} was 0 on the test rows of the fit.",
            [],
            "Check that these rows were recorded as the training rows were. If so, fit again on "
            "rows like them.",
        )
        return f"The model does worse on these rows: {figures}.{useless}", [finding]
    if now < then - margin:
        flattery = "If it learned from these rows, that flatters it."
        return f"The model does better on these rows: {figures}. {flattery}", []
    if now >= guess:
        return f"The model is no better than the baseline: {figures}, and {beside_guess}.", []
    return f"The model holds up: {figures}.", []
