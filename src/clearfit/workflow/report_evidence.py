"""Measure what the report shows, once, while the test rows are at hand."""

from dataclasses import replace

import numpy as np

from clearfit.diagnosis.scoring import LOG_LOSS, RMSE
from clearfit.learners.predictors import LinearPredictor
from clearfit.report import probing, summaries
from clearfit.report.records import Coefficients, Evidence, Losses, PenaltyPath
from clearfit.tables import Encoder, Table
from clearfit.workflow.job import Rows, Scored, sample_positions
from clearfit.workflow.table_model import TableModel

_SUMMARISED_ROWS = 20_000
_EFFECT_COLUMNS = 12


def gather_evidence(
    model: TableModel,
    test: Rows,
    outputs: np.ndarray,
    scored: Scored,
    seed: int,
    linear: TableModel | None = None,
) -> Evidence:
    """`outputs` are the model's for `test`. `scored` has the same rows, or more of a large table.

    Where a network was chosen, `linear` is the best linear model that it beat, whose
    coefficients and penalty are shown.
    """
    if model.classes_ is not None and test.y.min() < 0:
        # A class that training never saw has no probability to examine.
        known = np.flatnonzero(test.y >= 0)
        test, outputs = test.take(known), outputs[known]
    linear = linear or model
    classes, some = _class_names(model), sample_positions(len(test), _SUMMARISED_ROWS, seed)
    spreads = _spreads(linear.encoder, test.take(some))
    evidence = Evidence(
        model.target,
        coefficients=_coefficients(linear, spreads),
        path=_path(linear, spreads),
        losses=_losses(model),
    )
    if not len(test):
        return evidence
    if classes:
        y, chosen = (each[scored.y >= 0] for each in (scored.y, scored.outputs.argmax(axis=1)))
        evidence.confusion = summaries.summarise_confusion(y, chosen, classes)
        evidence.calibration = summaries.summarise_calibration(test.y[some], outputs[some], classes)
    else:
        evidence.residuals = summaries.summarise_residuals(test.y[some], outputs[some])

    rng, names = np.random.default_rng(seed), model.encoder.columns
    if names:
        sample = test.take(probing.sample_positions(len(test), len(names), rng))
        probe = _probe(model, sample.table, sample.index)
        evidence.importance = probing.measure_importance(probe, sample.y, rng)
        leading = [names.index(name) for name in evidence.importance.names[:_EFFECT_COLUMNS]]
        # Effects take any rows: after a split by time or group, the test rows lack some values.
        anywhere = probing.sample_positions(test.table.rows, len(names), rng)
        evidence.effects = probing.measure_effects(_probe(model, test.table, anywhere), leading)
    return evidence


def _class_names(model: TableModel) -> list[str]:
    return [] if model.classes_ is None else [str(label) for label in model.classes_]


def _probe(model: TableModel, table: Table, index: np.ndarray) -> probing.Probe:
    columns = [table[name] for name in model.encoder.columns]

    def predict(rows: np.ndarray) -> np.ndarray:
        changed = {
            column.name: replace(column, values=values.astype(column.values.dtype, copy=False))
            for column, values in zip(columns, rows.T, strict=True)
        }
        return model.outputs(replace(table, columns=changed, rows=len(rows))).reshape(len(rows), -1)

    variables = [probing.Variable(column.name, column.kind) for column in columns]
    numbers = {number.column for number in model.encoder.numbers}
    for group in model.encoder.levels:
        if group.column not in numbers:
            # Levels are named as the model pools them, so a rare value or an id is never shown.
            names = [*group.labels, "(other)" if group.keys else "(filled in)"]
            labels = [names[slot] for slot in group.slots(table[group.column], index)]
            place = model.encoder.columns.index(group.column)
            variables[place] = probing.Variable(group.column, "text", labels)
    rows = np.array([column.at(index) for column in columns], dtype=float).T
    classes = _class_names(model)
    return probing.Probe(predict, variables, rows, classes, LOG_LOSS if classes else RMSE)


def _spreads(encoder: Encoder, rows: Rows) -> np.ndarray:
    """Each encoded feature's standard deviation. Numbers are standardised, but levels are not."""
    parts = [np.ones(encoder.offsets[0])]
    for group, slots in zip(encoder.levels, encoder.slots(rows.table, rows.index), strict=True):
        # Half a row on each side, so that a level which these rows lack still counts a little.
        counts = np.bincount(slots[slots >= 0], minlength=len(group.labels))
        shares = (counts + 0.5) / (len(rows) + 1)
        parts.append(np.sqrt(shares * (1 - shares)))
    return np.concatenate(parts)


def _coefficients(model: TableModel, spreads: np.ndarray) -> Coefficients | None:
    encoder, predictor, classes = model.encoder, model.predictor, _class_names(model)
    if not isinstance(predictor, LinearPredictor) or not encoder.width:
        return None
    centres, scales = np.array([(f.centre, f.scale) for f in encoder.features]).T
    values = predictor.coef_.T / scales[:, None]
    unit = summaries.score_unit(model.target, classes)
    return summaries.summarise_coefficients(
        model.choice.description,
        f"the logarithm of {unit}" if model.log_target else unit,
        [feature.name for feature in encoder.features],
        classes,
        values,
        predictor.intercept_ - centres @ values,
        scales * spreads,
    )


def _path(model: TableModel, spreads: np.ndarray) -> PenaltyPath | None:
    path = model.choice.path
    if path is None or len(path.penalties) < 2:
        return None
    errors, std_errors, metric = path.loss, path.std_error, LOG_LOSS
    if model.classes_ is None:
        errors, metric = np.sqrt(errors), candidate_metric(model)
        std_errors = std_errors / np.maximum(2 * errors, np.finfo(float).tiny)
    names = [feature.name for feature in model.encoder.features]
    return PenaltyPath(
        model.choice.description,
        "α" if path.name == "alpha" else path.name,
        path.chosen,
        path.penalties,
        errors,
        std_errors,
        metric,
        *summaries.leading_paths(path.coefs * spreads, names),
    )


def candidate_metric(model: TableModel) -> str:
    """The name of the error by which models and penalties were chosen."""
    if model.classes_ is not None:
        return LOG_LOSS
    return f"{RMSE} of the logarithm" if model.log_target else RMSE


def _losses(model: TableModel) -> Losses | None:
    if isinstance(model.predictor, LinearPredictor):
        history = model.predictor.history_
        step = "epoch" if model.choice.model in ("sgd", "perceptron") else "iteration"
    else:
        history, step = model.predictor.networks[0].history_, "epoch"  # type: ignore[attr-defined]
    return summaries.summarise_losses(history, step) if len(history.get("loss", ())) else None
