"""Every plot of the report, on a Matplotlib axis.

Each function draws on ``ax``, or on a new figure, and returns the axis. ``model`` is one of:

- a model from ``clearfit.fit``, which needs no rows: it keeps summaries of its test rows;
- a fitted estimator (clearfit's, scikit-learn's, or a pipeline), with the rows to measure it on.

Large inputs are sampled. Names and labels are drawn as plain text, whatever they contain.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

import clearfit
from clearfit.diagnosis import curves, sampling
from clearfit.diagnosis.adapter import Adapted
from clearfit.diagnosis.comparison import Comparison, Curve
from clearfit.diagnosis.display import listed
from clearfit.diagnosis.records import Diagnosis
from clearfit.diagnosis.sampling import Data
from clearfit.errors import InputError
from clearfit.evaluation.rows import sample_positions
from clearfit.report import column_charts, error_charts, measured, penalties, training_charts
from clearfit.report.axes import axis_or_new, draw
from clearfit.report.boundary import draw_boundary

__all__ = [
    "calibration",
    "coefficients",
    "comparison",
    "confusion_matrix",
    "decision_boundary",
    "effect",
    "importance",
    "layer_health",
    "learning_curve",
    "loss_curve",
    "mistakes",
    "penalty_choice",
    "predictions",
    "recall",
    "regularization_path",
    "residual_histogram",
    "residuals",
    "validation_curve",
]

# A table model or an estimator; for some plots, a diagnosis, a curve or a comparison.
Model: TypeAlias = Any

_BOUNDARY_ROWS = 2000


def loss_curve(model: Model, *, ax: Axes | None = None) -> Axes:
    """The training loss, and the validation loss where there is one, by epoch or iteration."""
    return draw(training_charts.loss_chart(_record(model, "losses", measured.losses)), ax)


def penalty_choice(model: Model, *, ax: Axes | None = None) -> Axes:
    """The validation error of a table model or a ``*CV`` estimator, with the chosen penalty."""
    path = _record(model, "path", penalties.cross_validation)
    return draw(training_charts.penalty_chart(path), ax)


def regularization_path(
    model: Model, X: Data = None, y: Data = None, *, ax: Axes | None = None
) -> Axes:
    """The coefficients as the penalty changes. An estimator is refitted to ``X`` and ``y``."""
    path = _record(model, "path", penalties.refitted_path, X=X, y=y)
    return draw(training_charts.path_chart(path), ax)


def coefficients(model: Model, X: Data = None, *, top: int = 25, ax: Axes | None = None) -> Axes:
    """Coefficients in the user's units. With ``X``, bars are per standard deviation."""
    rows = {} if X is None else {"X": X}
    weights = _record(model, "coefficients", measured.coefficients, **rows)
    return draw(column_charts.coefficient_chart(weights, top), ax)


def importance(
    model: Model, X: Data = None, y: Data = None, *, top: int = 20, ax: Axes | None = None
) -> Axes:
    """How much the error rises when each column is shuffled. Give rows that were held out."""
    rises = _record(model, "importance", measured.importance, X=X, y=y)
    return draw(column_charts.importance_chart(rises, top), ax)


def effect(model: Model, column: str | int, X: Data = None, *, ax: Axes | None = None) -> Axes:
    """The mean prediction as one column changes (partial dependence).

    A table model keeps this for its twelve leading columns; give ``X`` for any other.
    """
    if _is_table_model(model) and X is None:
        kept = model.evidence_.effects
        record = kept[measured.column_position(column, [each.column for each in kept])]
    else:
        _require_rows(X=X)
        if _is_table_model(model):
            X = _table_frame(X).to_native()
        record = measured.effect(_adapted(model), column, X)
    return draw(column_charts.effect_chart(record, _target(model, None)), ax)


def predictions(model: Model, X: Data = None, y: Data = None, *, ax: Axes | None = None) -> Axes:
    """Actual against predicted values."""
    errors = _record(model, "residuals", measured.residuals, X=X, y=y)
    return draw(error_charts.prediction_chart(errors, _target(model, y)), ax)


def residuals(model: Model, X: Data = None, y: Data = None, *, ax: Axes | None = None) -> Axes:
    """The median residual by prediction, in a band that holds eight rows in ten."""
    errors = _record(model, "residuals", measured.residuals, X=X, y=y)
    return draw(error_charts.residual_chart(errors, _target(model, y)), ax)


def residual_histogram(
    model: Model, X: Data = None, y: Data = None, *, ax: Axes | None = None
) -> Axes:
    """How the residuals are spread."""
    errors = _record(model, "residuals", measured.residuals, X=X, y=y)
    return draw(error_charts.residual_histogram(errors), ax)


def confusion_matrix(
    model: Model, X: Data = None, y: Data = None, *, ax: Axes | None = None
) -> Axes:
    """Counts of rows by actual and predicted class."""
    counts = _record(model, "confusion", measured.confusion, X=X, y=y)
    return draw(error_charts.confusion_chart(counts), ax)


def recall(
    model: Model, X: Data = None, y: Data = None, *, top: int = 8, ax: Axes | None = None
) -> Axes:
    """The share of each class's rows that were recognised, worst first."""
    counts = _record(model, "confusion", measured.confusion, X=X, y=y)
    return draw(error_charts.recall_chart(counts, top), ax)


def mistakes(
    model: Model, X: Data = None, y: Data = None, *, top: int = 8, ax: Axes | None = None
) -> Axes:
    """The pairs of classes that are confused most often."""
    counts = _record(model, "confusion", measured.confusion, X=X, y=y)
    return draw(error_charts.mistake_chart(counts, top), ax)


def calibration(model: Model, X: Data = None, y: Data = None, *, ax: Axes | None = None) -> Axes:
    """Stated probabilities against how often they came true."""
    groups = _record(model, "calibration", measured.calibration, X=X, y=y)
    return draw(error_charts.calibration_chart(groups, _target(model, y)), ax)


def layer_health(model: Model, X: Data = None, y: Data = None, *, ax: Axes | None = None) -> Axes:
    """Each layer's gradient size and its dead or saturated share. ``model`` may be a diagnosis."""
    diagnosis = getattr(model, "diagnosis_", model)
    if not isinstance(diagnosis, Diagnosis):
        _require_rows(X=X, y=y)
        diagnosis = clearfit.diagnose(model, X, y)
    if not diagnosis.layers:
        raise InputError("Only a network has layers to plot.")
    return draw(training_charts.gradient_chart(diagnosis.layers), ax)


def decision_boundary(
    model: Model,
    X: Data,
    y: Data = None,
    *,
    columns: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The predicted class, or value, over the plane of two columns, under the rows of ``X``.

    If ``X`` has more, ``columns`` names the two, and the others are held at typical values.
    A table model finds ``y`` in the frame ``X``, and leaves out the rows that have none.
    """
    if _is_table_model(model):
        frame = _table_frame(X)
        if missing := [name for name in model.encoder.columns if name not in frame.columns]:
            raise InputError(f"X lacks {listed(missing)}, which the model needs.")
        if y is None and model.target in frame.columns:
            frame = frame.drop_nulls(model.target)
            y = frame[model.target].to_native()
        X = frame.select(model.encoder.columns).to_native()
    X = sampling.indexable(X)
    if len(X.shape) != 2 or (X.shape[1] if columns is None else len(columns)) != 2:
        raise InputError("A decision boundary needs two columns: give X two, or pass columns=.")
    rows = sample_positions(X.shape[0], _BOUNDARY_ROWS, 0)
    probe = measured.probe_of(_adapted(model), sampling.take(X, rows))
    names = [variable.name for variable in probe.variables]
    pair = [0, 1] if columns is None else [measured.column_position(c, names) for c in columns]
    actual: np.ndarray | None = None
    if y is not None:
        actual = measured.codes(
            _adapted(model), sampling.take(sampling.check_pair(X, y, ("X", "y"))[1], rows)
        )
    ax = axis_or_new(ax, 4.8)
    draw_boundary(probe, pair, actual, _target(model, y), ax)
    return ax


def learning_curve(
    model: Model, X: Data = None, y: Data = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Error by number of training rows: of a curve, a comparison, or an estimator on ``X``, ``y``.

    ``options`` go to ``clearfit.learning_curve``.
    """
    if not isinstance(model, Curve | Comparison):
        _require_rows(X=X, y=y)
        model = curves.learning_curve(model, X, y, **options)
    return validation_curve(model, parameter="rows", ax=ax)


def validation_curve(
    model: Model,
    X: Data = None,
    y: Data = None,
    parameter: str = "penalty",
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Error over one setting: of a curve, a comparison, or an estimator on ``X``, ``y``.

    ``parameter`` and ``options`` go to ``clearfit.validation_curve``.
    """
    if isinstance(model, Comparison):
        if parameter not in model.curves:
            raise InputError(
                f"This comparison has no curve over {parameter!r}; ask compare for it."
            )
        model = model.curves[parameter]
    elif not isinstance(model, Curve):
        _require_rows(X=X, y=y)
        model = curves.validation_curve(model, X, y, parameter, **options)
    return draw(training_charts.curve_chart(model), ax)


def comparison(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """The mean error and spread of each model in the result of ``clearfit.compare``."""
    return draw(training_charts.comparison_chart(result), ax)


def _is_table_model(model: Model) -> bool:
    return hasattr(model, "evidence_")


def _adapted(model: Model) -> Adapted:
    if not _is_table_model(model):
        check_is_fitted(model)
    return Adapted(model)


def _table_frame(X: Data) -> nw.DataFrame[Any]:
    """``X`` with its columns named as a table model names them."""
    # Imported here, so that plots of plain estimators do not load the table reader.
    from clearfit.tables.read.layout import unique_names

    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise InputError("For a model from clearfit.fit, X must be a pandas or Polars frame.")
    names = unique_names([str(name) for name in frame.columns], "X")
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _target(model: Model, y: Data) -> str:
    return model.target if _is_table_model(model) else measured.target_name(y)


def _record(model: Model, name: str, measure: Callable[..., Any], **rows: Data) -> Any:
    """The record that a table model keeps under ``name``, or one measured on an estimator."""
    if not _is_table_model(model):
        _require_rows(**rows)
        return measure(_adapted(model), **rows)
    if any(given is not None for given in rows.values()):
        raise InputError(
            "A model from clearfit.fit is plotted on its own test rows: pass no X or y."
        )
    record = getattr(model.evidence_, name, None)
    if record is None:
        raise InputError(f"This {model.task} model ({model.choice.model}) has no {name} to plot.")
    return record


def _require_rows(**rows: Data) -> None:
    if any(given is None for given in rows.values()):
        raise InputError(f"To plot this for an estimator, pass {' and '.join(rows)}.")
