"""Learning and validation curves of an estimator."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from clearfit.diagnosis import sampling
from clearfit.diagnosis.comparison import Curve
from clearfit.diagnosis.scoring import RMSE, predictions, row_losses, shown
from clearfit.errors import DivergenceError, InputError

LABELS = {
    "rows": "training rows",
    "penalty": "penalty",
    "degree": "polynomial degree",
    "learning_rate": "learning rate",
    "batch_size": "batch size",
    "epochs": "epochs",
}
# The estimator's own names for each setting; the first that it has is used.
_OPTIONS = {
    "penalty": ("C", "alpha", "l2"),
    "learning_rate": ("learning_rate_init", "eta0", "c1"),
    "batch_size": ("batch_size",),
    "epochs": ("max_iter",),
}
_WIDEST_POLYNOMIAL = 2000


class Point(NamedTuple):
    """The errors of one fit on one fold."""

    metric: str
    train: float
    validation: float
    baseline: float


def learning_curve(
    estimator: Any, X: Any, y: Any, sizes: Sequence[int] | None = None, *, cv: Any = 5
) -> Curve:
    """Training and validation error as the estimator is given more rows.

    If the validation error is still falling at the last size, more rows will help.
    """
    return validation_curve(estimator, X, y, "rows", sizes, cv=cv)


def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    parameter: str,
    values: Sequence[float] | None = None,
    *,
    cv: Any = 5,
) -> Curve:
    """Training and validation error over the values of one setting.

    `parameter` is "penalty" (alpha, or 1/C), "degree", "learning_rate", "batch_size" or "epochs".
    `cv` is a number of shuffled folds, or any of scikit-learn's splitters.
    """
    check_parameter(parameter)
    if hasattr(estimator, "diagnosis_"):
        raise InputError(f"For a table, use clearfit.compare(..., curves=[{parameter!r}]).")
    X, y = sampling.check_pair(X, y, ("X", "y"))
    y, classifies = np.asarray(sampling.take(y, np.arange(y.shape[0]))), is_classifier(estimator)
    if isinstance(cv, int):
        cv = (StratifiedKFold if classifies else KFold)(cv, shuffle=True, random_state=0)
    folds = list(check_cv(cv).split(np.zeros(len(y)), y))
    if values is None:
        values = usual_values(estimator, parameter, min(len(fit) for fit, _ in folds), X.shape[1])
    points = []
    for value in values:
        for fit, validation in folds:
            if parameter == "rows":
                fit = some_rows(fit, int(value), y[fit] if classifies else None)
            sides = ((sampling.take(X, rows), y[rows]) for rows in (fit, validation))
            points.append(fit_point(configured(estimator, parameter, value), *sides))
    return collect_curve(parameter, type(_last_step(estimator)).__name__, values, points)


def check_parameter(parameter: str) -> None:
    if parameter not in LABELS:
        raise InputError(f"There is no curve over {parameter!r}. Choose from {', '.join(LABELS)}.")


def collect_curve(parameter: str, model: str, values: Any, points: Sequence[Point]) -> Curve:
    """`points` holds every fold of the first value, then every fold of the second, and so on."""
    if not len(values):
        raise InputError("A curve needs at least one value.")
    errors = np.array([point[1:] for point in points]).reshape(len(values), -1, 3)
    train, validation, baseline = errors.transpose(2, 0, 1)
    return Curve(
        parameter,
        LABELS[parameter],
        model,
        next((point.metric for point in points if point.metric), "error"),
        np.asarray(values),
        train,
        validation,
        float(np.nan_to_num(np.fmin.reduce(baseline).mean())),
        log_scale=parameter != "degree" and bool(min(values) > 0),
    )


def usual_values(estimator: Any, parameter: str, n_rows: int, n_columns: int) -> Any:
    if parameter == "rows":
        fewest = min(max(n_rows // 32, 20), max(n_rows // 2, 2))
        return np.unique(np.geomspace(fewest, n_rows, 6).round().astype(int))
    if parameter == "degree":
        degrees = np.arange(1, 13 if n_columns == 1 else 7 if n_columns < 4 else 4)
        widths = np.cumprod((n_columns + degrees.astype(float)) / degrees)
        return degrees[: max(np.sum(widths <= _WIDEST_POLYNOMIAL), 1)]
    if parameter == "penalty":
        # Ridge and logistic regression weigh the penalty against a sum over the rows.
        name = type(_last_step(estimator)).__name__
        return np.logspace(-3, 5, 9) if name in ("Ridge", "LogisticRegression") else _decades(-5, 1)
    if parameter == "learning_rate":
        return _decades(-5, 0)
    if parameter == "batch_size":
        return np.unique(np.minimum(4 ** np.arange(1, 7), n_rows))
    return 2 ** np.arange(8)


def _decades(first: int, last: int) -> np.ndarray:
    return np.logspace(first, last, last - first + 1)


def some_rows(rows: np.ndarray, count: int, labels: np.ndarray | None) -> np.ndarray:
    """`count` of the rows at random, with every class among them. A larger count only adds rows."""
    if not 2 <= count <= len(rows):
        raise InputError(f"A size must be from 2 to {len(rows):,}, the rows of one fold's fit.")
    order = np.random.default_rng(0).permutation(len(rows))
    if labels is not None:
        firsts = np.unique(labels[order], return_index=True)[1]
        order = np.concatenate([order[firsts], np.delete(order, firsts)])
    return rows[np.sort(order[:count])]


def _last_step(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


def configured(estimator: Any, parameter: str, value: Any) -> Any:
    """An unfitted copy of the estimator with one setting changed."""
    estimator = clone(estimator)
    if parameter == "rows":
        return estimator
    model = _last_step(estimator)
    if parameter == "degree":
        before = [step for _, step in getattr(estimator, "steps", [])[:-1]]
        powers = PolynomialFeatures(int(value), include_bias=False)
        return make_pipeline(*before, powers, StandardScaler(with_mean=False), model)
    known = model.get_params()
    name = next((name for name in _OPTIONS[parameter] if name in known), None)
    if name is None:
        raise InputError(f"{type(model).__name__} has no {LABELS[parameter]} to vary.")
    if parameter == "penalty" and known.get("penalty", "") in (None, "none"):
        raise InputError(f'This {type(model).__name__} has no penalty to vary. Set penalty="l2".')
    if parameter in ("learning_rate", "batch_size") and known.get("solver") == "lbfgs":
        raise InputError(f'The lbfgs solver has no {LABELS[parameter]} to vary. Set solver="adam".')
    settings: dict[str, Any] = {name: float(value)}
    if name == "C":
        settings[name] = 1 / value if value else np.inf
    elif parameter in ("batch_size", "epochs"):
        settings[name] = int(value)
    if parameter == "epochs" and "n_iter_no_change" in known:
        settings |= {"n_iter_no_change": int(value) + 1, "early_stopping": False}
    # These two schedules work out a rate of their own.
    if name == "eta0" and known.get("learning_rate") in ("auto", "optimal"):
        settings["learning_rate"] = "constant"
    model.set_params(**settings)
    return estimator


def fit_point(estimator: Any, fit: tuple[Any, Any], validation: tuple[Any, Any]) -> Point:
    """Fit, and measure both errors. Stopping early or blowing up is what a curve is to show."""
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", ConvergenceWarning)
            estimator.fit(*fit)
    except ValueError as error:
        overflowed = any(word in str(error) for word in ("non-finite", "under-/overflow"))
        if not (overflowed or isinstance(error, DivergenceError)):
            raise
        return Point("", np.nan, np.nan, np.nan)
    errors, targets = [], []
    for X, y in fit, validation:
        metric, predicted = predictions(estimator, X)
        values = np.reshape(y, (len(y), -1))
        targets.append(1.0 * (values if metric == RMSE else values == estimator.classes_))
        errors.append(row_losses(metric, predicted, targets[-1]))
    guess = np.broadcast_to(targets[0].mean(axis=0), targets[1].shape)
    errors.append(row_losses(metric, guess, targets[1]))
    return Point(metric, *(shown(metric, losses.mean()) for losses in errors))
