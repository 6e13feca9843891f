"""Records for a fitted estimator, clearfit's or scikit-learn's, read off it or measured."""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from clearfit.diagnosis import sampling, traits
from clearfit.diagnosis.scoring import LOG_LOSS, RMSE, predictions
from clearfit.errors import InputError
from clearfit.maths.finite import require_finite
from clearfit.report import probing, summaries
from clearfit.report.records import (
    Calibration,
    Coefficients,
    Confusion,
    Effect,
    Importance,
    Losses,
    Residuals,
)

_SUMMARISED_ROWS = 20_000


def final_step(model: Any) -> Any:
    """The estimator itself, from inside a search or at the end of a pipeline."""
    check_is_fitted(model)
    return traits.unwrapped(model)[0]


def class_names(model: Any) -> list[str]:
    classes = getattr(model, "classes_", None)
    return [] if classes is None else [str(label) for label in classes]


def target_name(y: Any) -> str:
    return str(getattr(y, "name", None) or "y")


def input_names(model: Any, count: int) -> list[str]:
    names = getattr(model, "feature_names_in_", None)
    return [f"x{i}" for i in range(count)] if names is None else [str(name) for name in names]


def feature_names(model: Any) -> list[str]:
    """The names of what a linear model's coefficients multiply, after any pipeline steps."""
    last = final_step(model)
    if not traits.is_linear(last):
        raise InputError(f"{type(last).__name__} has no coefficients; plot its importance instead.")
    preparation = traits.unwrapped(model)[1]
    names = preparation and traits.prepared_names(preparation)
    return names or input_names(last, last.coef_.shape[-1])


def prepared(model: Any, X: Any) -> Any:
    """The rows as the last step of a pipeline gets them."""
    preparation = traits.unwrapped(model)[1]
    return X if preparation is None else preparation.transform(X)


def losses(model: Any) -> Losses:
    last = final_step(model)
    history = getattr(last, "history_", {"loss": traits.loss_curve(last)})
    if not len(history["loss"]):
        raise InputError(f"This {type(last).__name__} keeps no record of its loss.")
    in_epochs = traits.is_stochastic(last) or traits.is_a(last, "LMSRegressor")
    in_epochs |= traits.is_network(last) and last.solver != "lbfgs"
    return summaries.summarise_losses(history, "epoch" if in_epochs else "iteration")


def coefficients(model: Any, X: Any = None) -> Coefficients:
    names, last, classes = feature_names(model), final_step(model), class_names(model)
    values = np.atleast_2d(last.coef_.toarray() if sparse.issparse(last.coef_) else last.coef_).T
    steps = None
    if X is not None:
        X = sampling.indexable(X)
        rows = sampling.take(X, sampling.draw(X.shape[0], sampling.sample_size(X), 0))
        steps = sampling.spread(sampling.as_matrix(prepared(model, rows)))[1]
    return summaries.summarise_coefficients(
        type(last).__name__,
        summaries.score_unit("y", classes),
        names,
        classes or [f"y{i}" for i in range(values.shape[1])],
        values,
        np.broadcast_to(last.intercept_, values.shape[1]),
        steps,
    )


def residuals(model: Any, X: Any, y: Any) -> Residuals:
    if class_names(model):
        raise InputError("A classifier has no residuals; plot its confusion matrix instead.")
    _, outputs, actual = _predicted(model, X, y, _SUMMARISED_ROWS)
    return summaries.summarise_residuals(actual, outputs[:, 0])


def confusion(model: Any, X: Any, y: Any) -> Confusion:
    if not class_names(model):
        raise InputError("A regression has no confusion matrix; plot its residuals instead.")
    _, outputs, actual = _predicted(model, X, y, len(y))
    return summaries.summarise_confusion(actual, outputs.argmax(axis=1), class_names(model))


def calibration(model: Any, X: Any, y: Any) -> Calibration:
    metric, outputs, actual = _predicted(model, X, y, _SUMMARISED_ROWS)
    if metric != LOG_LOSS:
        raise InputError(f"This {type(model).__name__} gives no probabilities to calibrate.")
    return summaries.summarise_calibration(actual, outputs, class_names(model))


def importance(model: Any, X: Any, y: Any) -> Importance:
    X, y = sampling.check_pair(X, y, ("X", "y"))
    rng = np.random.default_rng(0)
    rows = probing.sample_positions(X.shape[0], X.shape[1], rng)
    probe = probe_of(model, sampling.take(X, rows))
    return probing.measure_importance(probe, targets(model, sampling.take(y, rows)), rng)


def effect(model: Any, column: str | int, X: Any) -> Effect:
    X = sampling.indexable(X)
    rows = probing.sample_positions(X.shape[0], X.shape[1], np.random.default_rng(0))
    probe = probe_of(model, sampling.take(X, rows))
    index = column_position(column, [variable.name for variable in probe.variables])
    effects = probing.measure_effects(probe, [index])
    if not effects:
        raise InputError(f"The column {column!r} has no values to try.")
    return effects[0]


def column_position(column: str | int, names: list[str]) -> int:
    if isinstance(column, str) and column in names:
        return names.index(column)
    if isinstance(column, int | np.integer) and -len(names) <= column < len(names):
        return int(column) % len(names)
    listed = ", ".join(map(repr, names[:20])) + ", …" * (len(names) > 20)
    raise InputError(f"There is no column {column!r} to plot. Choose from {listed}.")


def targets(model: Any, y: Any) -> np.ndarray:
    """The values of ``y`` for a regression, and their positions in ``classes_`` otherwise."""
    values = np.asarray(y)
    if values.size != len(values):
        raise InputError(f"This plot needs one target, and y has the shape {values.shape}.")
    if not class_names(model):
        values = values.ravel().astype(float)
        require_finite(values, "y")
        return values
    labels = values.ravel().tolist()
    known = {label: index for index, label in enumerate(np.asarray(model.classes_).tolist())}
    if unknown := [label for label in labels if label not in known]:
        raise InputError(f"y holds the label {unknown[0]!r}, which is not a class of the model.")
    return np.array([known[label] for label in labels])


def _predicted(model: Any, X: Any, y: Any, most: int) -> tuple[str, np.ndarray, np.ndarray]:
    X, y = sampling.check_pair(X, y, ("X", "y"))
    rows = sampling.draw(X.shape[0], most, 0)
    metric, outputs = predictions(model, sampling.take(X, rows))
    return metric, outputs, targets(model, sampling.take(y, rows))


def probe_of(model: Any, X: Any) -> probing.Probe:
    """A probe whose changed rows reach the model in the form that ``X`` has."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    rebuild: Callable[[np.ndarray], Any] = sparse.csr_array if sparse.issparse(X) else np.asarray
    if isinstance(frame, nw.DataFrame):
        variables, rows, rebuild = _from_frame(frame)
    else:
        rows = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
        variables = [probing.Variable(name) for name in input_names(model, rows.shape[1])]

    def predict(changed: np.ndarray) -> np.ndarray:
        if class_names(model):
            return predictions(model, rebuild(changed))[1]
        outputs = np.asarray(model.predict(rebuild(changed))).reshape(len(changed), -1)
        if outputs.shape[1] > 1:
            raise InputError("This plot needs a model of one target.")
        return outputs

    metric = predictions(model, rebuild(rows[:1]))[0] if class_names(model) else RMSE
    return probing.Probe(predict, variables, rows, class_names(model), metric)


def _from_frame(
    frame: nw.DataFrame[Any],
) -> tuple[list[probing.Variable], np.ndarray, Callable[[np.ndarray], Any]]:
    """A column that does not hold numbers is coded by the position of each value's first row."""
    variables, values = [], []
    for column in frame.iter_columns():
        if column.dtype.is_numeric():
            variables.append(probing.Variable(str(column.name)))
            values.append(column.cast(nw.Float64).to_numpy())
        else:
            cells = [str(cell) for cell in column.to_list()]
            firsts, codes = np.unique(cells, return_index=True, return_inverse=True)[1:]
            variables.append(probing.Variable(str(column.name), "text", cells))
            values.append(firsts[codes])

    def rebuild(rows: np.ndarray) -> Any:
        columns = {
            name: frame.get_column(name)[part.astype(int)].to_numpy() if v.kind == "text" else part
            for name, v, part in zip(frame.columns, variables, rows.T, strict=True)
        }
        return nw.from_dict(columns, backend=frame.implementation).to_native()

    return variables, np.array(values, dtype=float).T, rebuild
