"""Each column's part in a table model's score, and a linear model's terms."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.evaluation.rows import Rows
from clearfit.learners.contributions import contributions
from clearfit.tables import Table
from clearfit.workflow.table_predictor import TablePredictor
from clearfit.workflow.terms import linear_terms

# The mean of this many rows' contributions is off by 3% of their spread. Each score costs a pass.
_ROWS_TO_CENTRE, _PASSES_TO_CENTRE = 1000, 4000
# A row takes about this many numbers on its way through a network and back.
_NETWORK_CELLS = 1000


@dataclass(frozen=True, eq=False)
class Explanation:
    """`base` and the sum of a row's `contributions` add up to its score on the `scale`.

    `contributions` is (rows, `columns`). For three or more classes it is (rows, `columns`,
    classes), and `base` has an entry for each class. Log odds are those of the positive class.
    """

    columns: list[str]
    contributions: np.ndarray
    base: float | np.ndarray
    scale: str

    @classmethod
    def joined(cls, parts: "list[Explanation]") -> "Explanation":
        return replace(parts[0], contributions=np.concatenate([p.contributions for p in parts]))


def explain(model: TablePredictor, table: Table, index: np.ndarray | None = None) -> Explanation:
    """For rows that have been read."""
    objective, index = model.objective, np.arange(table.rows) if index is None else index
    values, base = _of_scores(model, table, index)
    if (means := model.mean_contributions) is not None:
        values[:, : len(means)] -= means
        base = base + means.sum(axis=0)
    if objective.class_count > 2:
        return Explanation(model.columns, values, base, objective.score_scale)
    sign = -1.0 if objective.classifies and objective.positive == 0 else 1.0
    plain = Explanation(
        model.columns, sign * values[..., 0], sign * float(base[0]), objective.score_scale
    )
    return plain if objective.classifies else _as_predicted(model, plain, table, index)


def mean_contributions(model: TablePredictor, rows: Rows) -> np.ndarray | None:
    """A network's score for the mean row is not its mean score, from which Shapley values start."""
    if not model.predictor.networks:
        return None
    rows = rows.sample(
        min(_ROWS_TO_CENTRE, -(-_PASSES_TO_CENTRE // model.objective.score_count)), 0
    )
    values, _ = _of_scores(model, rows.table, rows.index)
    return np.average(values[:, : len(model.encoder.columns)], 0, rows.targets.weights)


def _of_scores(
    model: TablePredictor, table: Table, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The contributions to the raw scores, (rows, columns, scores), and their base."""
    predictor, encoder, scores = model.predictor, model.encoder, model.objective.score_count
    values, base, done = np.zeros((len(index), len(model.columns), scores)), np.zeros(scores), 0
    for batch in model.batches(index, values[:1].size + _NETWORK_CELLS * bool(predictor.networks)):
        own, base = contributions(predictor, encoder.encode(table, batch), encoder)
        values[done : done + len(batch), : own.shape[1]] = own
        done += len(batch)
    return values, base


def _as_predicted(
    model: TablePredictor, raw: Explanation, table: Table, index: np.ndarray
) -> Explanation:
    """From the raw score to the prediction: add the trend, floor, balance and exposure."""
    objective, exposure = model.objective, model.exposure_of(table, index)
    values, base = raw.contributions, raw.base
    if model.trend:
        values[:, raw.columns.index(model.trend.column)] += model.offset_of(table, index)
    is_log = raw.scale == "log prediction"
    moved = values.sum(axis=1)
    if not is_log or objective.log_shift:
        # A score that is held at the floor has moved less far, by the same share in each column.
        floor = 0.0 if is_log else objective.lowest
        is_held = (base + moved < floor) & (moved != 0)
        values[is_held] *= ((floor - base) / moved[is_held])[:, None]
    factor = objective.balance * model.mean_exposure
    if is_log:
        base += np.log(factor)
    else:
        values, base = values * factor, base * factor
    if exposure is not None:
        exposure = exposure / model.mean_exposure
        with np.errstate(divide="ignore"):
            own = np.log(exposure) if is_log else (base + values.sum(axis=1)) * (exposure - 1)
        values[:, raw.columns.index(str(model.exposure))] += own
    return replace(raw, contributions=values, base=float(base))


def coefficients(model: TablePredictor) -> pl.DataFrame:
    """The intercept, and then each feature's change in the score for one unit of its column.

    Three or more classes get a `class` column, and a row for each class and term.
    """
    encoder = model.encoder
    if model.predictor.networks:
        raise InputError(
            f"This model is {model.choice.description}, so it has no coefficients. Use explain, "
            "or fit with --model linear."
        )
    if model.trend:
        message = f"The model adds a trend in {model.trend.column!r} to these terms: see explain."
        warnings.warn(message, stacklevel=3)
    names, values, intercept, _ = linear_terms(model)
    terms = np.vstack([intercept, values])
    frame = pl.DataFrame(
        {
            "term": pl.concat([pl.Series(["intercept"]), names.alias("")]),
            "column": pl.Series([None, *encoder.columns]).gather(np.append(0, encoder.origins + 1)),
        }
    )
    if model.objective.class_count <= 2:
        return frame.with_columns(coefficient=terms[:, 0])
    assert model.classes_ is not None
    return pl.concat(
        frame.with_columns(pl.lit(label).alias("class"), coefficient=of_class)
        for label, of_class in zip(model.classes_.tolist(), terms.T, strict=True)
    )
