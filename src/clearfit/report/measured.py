"""Records for a fitted estimator, clearfit's or scikit-learn's, read off it or measured."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import narwhals as nw
import numpy as np
from scipy import sparse

from clearfit.diagnosis import matrices, sampling
from clearfit.diagnosis.adapter import Adapted
from clearfit.diagnosis.sampling import Data
from clearfit.errors import DriftWarning, InputError
from clearfit.evaluation.rows import sample_positions
from clearfit.evaluation.targets import Targets
from clearfit.report import effects, probing, summaries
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


def class_names(model: Adapted) -> list[str]:
    return [str(label) for label in model.classes]


def target_name(y: Data) -> str:
    return str(getattr(y, "name", None) or "y")


def feature_namer(model: Adapted) -> Callable[[int], str]:
    """Names what a linear model's coefficient multiplies, after any pipeline steps."""
    if model.coef is None:
        raise InputError(f"{model.name} has no coefficients; plot its importance instead.")
    names = model.feature_names or range(model.coef.shape[1])
    return lambda at: name if isinstance(name := names[at], str) else f"x{name}"


def losses(model: Adapted) -> Losses:
    if not len(model.history["loss"]):
        raise InputError(f"This {model.name} keeps no record of its loss.")
    return summaries.summarise_losses(model.history, model.stopping.unit)


def coefficients(model: Adapted, X: Data = None) -> Coefficients:
    name_of, classes, steps = feature_namer(model), class_names(model), None
    assert model.coef is not None
    if X is not None:
        X = sampling.indexable(X)
        rows = sampling.take(X, sample_positions(X.shape[0], sampling.sample_size(X), 0))
        steps = matrices.spread(sampling.as_matrix(model.prepared(rows)))[1]
    return summaries.summarise_coefficients(
        model.name,
        summaries.score_unit(model.objective, "y", classes),
        name_of,
        classes or [f"y{i}" for i in range(len(model.coef))],
        model.coef.T,
        np.broadcast_to(model.estimator.intercept_, len(model.coef)),
        steps,
    )


def residuals(model: Adapted, X: Data, y: Data) -> Residuals:
    if model.classes:
        raise InputError("A classifier has no residuals; plot its confusion matrix instead.")
    return summaries.summarise_residuals(*_predicted(model, X, y, _SUMMARISED_ROWS))


def confusion(model: Adapted, X: Data, y: Data) -> Confusion:
    if not model.classes:
        raise InputError("A regression has no confusion matrix; plot its residuals instead.")
    actual, outputs = _predicted(model, X, y, len(y))
    return summaries.summarise_confusion(actual, outputs.argmax(axis=1), class_names(model))


def calibration(model: Adapted, X: Data, y: Data) -> Calibration:
    if not hasattr(model.model, "predict_proba"):
        raise InputError(f"This {model.name} gives no probabilities to calibrate.")
    actual, outputs = _predicted(model, X, y, _SUMMARISED_ROWS)
    return summaries.summarise_calibration(Targets(actual), outputs, class_names(model))


def importance(model: Adapted, X: Data, y: Data) -> Importance:
    X, y = sampling.check_pair(X, y, ("X", "y"))
    rng = np.random.default_rng(0)
    rows = probing.shuffled_positions(*_table_shape(X), probing.SCORED_ROWS, rng)
    probe = probe_of(model, sampling.take(X, rows))
    return probing.measure_importance(probe, Targets(codes(model, sampling.take(y, rows))), rng)


def effect(model: Adapted, column: str | int, X: Data) -> Effect:
    X, rng = sampling.indexable(X), np.random.default_rng(0)
    rows = probing.shuffled_positions(*_table_shape(X), probing.AVERAGED_ROWS, rng)
    probe = replace(probe_of(model, sampling.take(X, rows)), population=X.shape[0])
    index = column_position(column, [variable.name for variable in probe.variables])
    found = effects.measure_effects(probe, [index])
    if not found:
        raise InputError(f"The column {column!r} has no values to try.")
    return found[0]


def _table_shape(X: Data) -> tuple[int, int]:
    if len(X.shape) != 2:
        raise InputError(f"This plot needs X with rows and columns, and its shape is {X.shape}.")
    return X.shape


def column_position(column: str | int, names: list[str]) -> int:
    if isinstance(column, str) and column in names:
        return names.index(column)
    if isinstance(column, int | np.integer) and -len(names) <= column < len(names):
        return int(column) % len(names)
    listed = ", ".join(map(repr, names[:20])) + ", …" * (len(names) > 20)
    raise InputError(f"There is no column {column!r} to plot. Choose from {listed}.")


def codes(model: Adapted, y: Data) -> np.ndarray:
    """The values of ``y`` for a regression, and their positions in ``classes_`` otherwise."""
    values = np.asarray(y)
    if values.size != len(values):
        raise InputError(f"This plot needs one target, and y has the shape {values.shape}.")
    found = model.codes(values)
    if model.classes and found.min() < 0:
        label = values.ravel().tolist()[found.argmin()]
        raise InputError(f"y holds the label {label!r}, which is not a class of the model.")
    return found


def _predicted(model: Adapted, X: Data, y: Data, most: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = sampling.check_pair(X, y, ("X", "y"))
    rows = sample_positions(X.shape[0], most, 0)
    return codes(model, sampling.take(y, rows)), model.outputs(sampling.take(X, rows))


def probe_of(model: Adapted, X: Data) -> probing.Probe:
    """A probe whose changed rows reach the model in the form that ``X`` has."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    rebuild: Callable[[np.ndarray], Data] = sparse.csr_array if sparse.issparse(X) else np.asarray
    if isinstance(frame, nw.DataFrame):
        variables, rows, rebuild = _from_frame(frame)
    else:
        rows = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
        names = getattr(model.model, "feature_names_in_", [f"x{i}" for i in range(rows.shape[1])])
        variables = [probing.Variable(str(name)) for name in names]

    def predict(changed: np.ndarray) -> np.ndarray:
        # These rows are meant to be unlike the training rows.
        with warnings.catch_warnings(action="ignore", category=DriftWarning):
            return model.outputs(rebuild(changed)).reshape(len(changed), -1)

    return probing.Probe(predict, variables, rows, class_names(model), model.objective)


def _from_frame(
    frame: nw.DataFrame[Data],
) -> tuple[list[probing.Variable], np.ndarray, Callable[[np.ndarray], Data]]:
    """A column that does not hold numbers is coded by the position of each value's first row."""
    variables, values = [], []
    for column in frame.iter_columns():
        if column.dtype.is_numeric():
            variables.append(probing.Variable(str(column.name)))
            values.append(column.cast(nw.Float64).to_numpy())
        else:
            cells = np.array([str(cell) for cell in column.to_list()], object)
            firsts, level = np.unique(cells, return_index=True, return_inverse=True)[1:]
            variables.append(probing.Variable(str(column.name), "text", partial(_labels, cells)))
            values.append(firsts[level])

    def rebuild(rows: np.ndarray) -> Data:
        columns = {
            name: frame.get_column(name)[part.astype(int)].to_numpy() if v.kind == "text" else part
            for name, v, part in zip(frame.columns, variables, rows.T, strict=True)
        }
        return nw.from_dict(columns, backend=frame.implementation).to_native()

    return variables, np.array(values, dtype=float).T, rebuild


def _labels(cells: np.ndarray, positions: np.ndarray) -> list[str]:
    return cells[positions.astype(np.intp)].tolist()
