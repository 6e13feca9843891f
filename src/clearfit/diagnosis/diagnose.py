"""`clearfit.diagnose`: study a fitted estimator on samples of its rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from clearfit.diagnosis import matrices, sampling
from clearfit.diagnosis.adapter import Adapted
from clearfit.diagnosis.examine import examine
from clearfit.diagnosis.layers import layer_health
from clearfit.diagnosis.records import Diagnosis
from clearfit.diagnosis.remedies import Clinic
from clearfit.diagnosis.sampling import Data
from clearfit.diagnosis.study import Columns, Sample, Study, as_columns, draw
from clearfit.errors import InputError
from clearfit.estimators.validation import class_weights
from clearfit.evaluation.rows import sample_positions
from clearfit.evaluation.targets import Targets
from clearfit.maths.finite import require_finite

# Labels are cheap to count, and a rare class needs many more rows than the checks do.
_COUNTED_ROWS = 50_000
_SCREENED_COLUMNS = 300


class _Side(NamedTuple):
    """The training or the test rows, and the targets at some `positions` of them."""

    X: Data
    positions: np.ndarray
    targets: Targets


def diagnose(
    model: BaseEstimator,
    X: Data,
    y: Data,
    X_test: Data = None,
    y_test: Data = None,
    *,
    sample_weight: Data = None,
    sample_weight_test: Data = None,
    offset: Data = None,
    offset_test: Data = None,
) -> Diagnosis:
    """Say what is wrong with a fit, show the evidence, and give a remedy that has been tried.

    `model` is a fitted clearfit estimator or scikit-learn's of the same name: alone, at the end of
    a pipeline, in a search or calibrated. `X`, `y`, `sample_weight` and `offset` are what it was
    fitted to. Without test rows, overfitting and the split are not judged. The model is left as it
    is: remedies are tried on copies, and large inputs are sampled.
    """
    if (X_test is None) != (y_test is None):
        raise InputError("Pass both X_test and y_test, or neither.")
    if X_test is not None and (offset is None) != (offset_test is None):
        raise InputError("Pass both offset and offset_test, or neither.")
    if hasattr(model, "diagnosis_"):
        raise InputError("A model from clearfit.fit is diagnosed already: read model.diagnosis_.")
    check_is_fitted(model)
    X, y = sampling.check_pair(X, y, ("X", "y"))
    adapted = Adapted(model, int(np.prod(y.shape[1:])))
    if adapted.coef is None and not adapted.is_network:
        raise InputError(f"diagnose takes a fitted linear model or MLP, not a {adapted.name}.")
    sides = [_side(adapted, X, y, sample_weight, offset)]
    if X_test is not None:
        test = sampling.check_pair(X_test, y_test, ("X_test", "y_test"))
        sides.append(_side(adapted, *test, sample_weight_test, offset_test))
    _check_labels(adapted, sides)
    by_class = _class_weights(adapted, sides[0].targets)
    study = _study(adapted, [_weighted(side, by_class) for side in sides], y)
    clinic = Clinic(adapted, study, by_class)
    return examine(study, clinic.advise, clinic.trials)


def _side(adapted: Adapted, X: Data, y: Data, weights: Data, offset: Data) -> _Side:
    positions = sample_positions(y.shape[0], _COUNTED_ROWS, seed=0)

    def by_row(values: Data, name: str) -> np.ndarray | None:
        if values is None:
            return None
        if (values := sampling.indexable(values)).shape != y.shape[:1]:
            raise InputError(f"{name} needs one number for each of the {y.shape[0]:,} rows.")
        values = np.asarray(sampling.take(values, positions), np.float64)
        require_finite(values, name)
        return values

    weights, offset = by_row(weights, "sample_weight"), by_row(offset, "offset")
    if weights is not None and (weights.min() < 0 or not weights.any()):
        raise InputError("sample_weight must not be negative, or zero in every row.")
    if offset is not None and not adapted.objective.log_link:
        raise InputError(f"An offset is for a model with a log link, not for this {adapted.name}.")
    codes = adapted.codes(sampling.take(y, positions))
    targets = Targets(codes, weights, None if offset is None else np.exp(offset))
    counts = slice(None) if weights is None else np.flatnonzero(weights)
    return _Side(X, positions[counts], targets.take(counts))


def _check_labels(adapted: Adapted, sides: list[_Side]) -> None:
    if adapted.classes and sides[0].targets.y.min() < 0:
        raise InputError(
            f"y has labels that the model was not fitted to; its classes are {adapted.classes}."
        )
    if adapted.classes and sides[-1].targets.y.max() < 0:
        raise InputError(f"y_test has none of the model's classes, which are {adapted.classes}.")


def _class_weights(adapted: Adapted, targets: Targets) -> np.ndarray | None:
    if not (adapted.classes and adapted.traits.class_weighted):
        return None
    totals = adapted.objective.totals(targets)[:-1]
    return class_weights(adapted.settings["class_weight"], np.asarray(adapted.classes), totals)


def _weighted(side: _Side, by_class: np.ndarray | None) -> _Side:
    if by_class is None:
        return side
    given = 1.0 if side.targets.weights is None else side.targets.weights
    return side._replace(targets=replace(side.targets, weights=given * by_class[side.targets.y]))


def _study(adapted: Adapted, sides: list[_Side], y: Data) -> Study:
    objective, names, X = adapted.objective, adapted.feature_names, sides[0].X
    guess = objective.baseline(objective.totals(sides[0].targets))

    def prepared(rows: Data) -> matrices.Matrix:
        return sampling.as_matrix(adapted.prepared(rows))

    def sample(side: _Side) -> Sample:
        drawn, targets = draw(objective, side.targets, sampling.sample_size(side.X))
        rows = sampling.take(side.X, side.positions[drawn])
        outputs = adapted.outputs(rows, targets.exposure)
        return Sample.of(objective, prepared(rows), targets, outputs, guess)

    def all_rows() -> tuple[matrices.Matrix, np.ndarray]:
        every = np.arange(X.shape[0])
        return prepared(sampling.take(X, every)), adapted.codes(sampling.take(y, every))

    if names is None and adapted.preparation is None and hasattr(X, "columns"):
        names = list(X.columns)
    train, *test = map(sample, sides)
    name_of = int if names is None else names.__getitem__
    screened = _screened(adapted, train).tolist()
    study = Study(
        objective,
        adapted.traits,
        X.shape[0],
        train,
        test[0] if test else None,
        Columns.of_numbers([name_of(at) for at in screened], matrices.dense(train.X, screened)),
        name_of,
        adapted.classes,
        all_rows=all_rows,
    )
    return _with_layers(study, adapted) if adapted.is_network else study


def _screened(adapted: Adapted, train: Sample) -> np.ndarray:
    """The varying columns; of too many, those with large weights or that follow the target."""
    deviation = matrices.spread(train.X)[1]
    varying = np.flatnonzero(deviation)
    scores = [matrices.relatedness(train.X, as_columns(adapted.objective, train.targets.y))]
    if adapted.coef is not None:
        scores.append(np.abs(adapted.coef).max(axis=0) * deviation)
    leading = np.transpose([matrices.largest(each[varying], _SCREENED_COLUMNS) for each in scores])
    return np.sort(varying[list(dict.fromkeys(leading.ravel().tolist()))[:_SCREENED_COLUMNS]])


def _with_layers(study: Study, adapted: Adapted) -> Study:
    y = study.target_columns
    unit = np.ones(1)
    if study.traits.scale_free and not hasattr(adapted.model, "classes_"):
        # A network that standardises its inputs does the same with its targets.
        unit = y.mean(axis=0) if study.objective.log_link else y.std(axis=0)
    errors = (study.train.outputs.reshape(y.shape) - y) / np.where(unit > 0, unit, 1.0)
    power = 1.0 if study.traits.scale_free else float(np.mean(y**2))
    layers = layer_health(adapted.layers(), study.train.X, errors)
    return replace(study, layers=layers, target_power=power)
