"""Learning and validation curves: the one driver, and its use for an estimator."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import BaseCrossValidator, KFold, StratifiedKFold, check_cv
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from clearfit.diagnosis import sampling
from clearfit.diagnosis.adapter import Adapted
from clearfit.diagnosis.comparison import Curve
from clearfit.diagnosis.sampling import Data
from clearfit.errors import DivergenceError, InputError
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.progress import Progress, no_progress
from clearfit.evaluation.targets import Targets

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


class Setting(NamedTuple):
    """One value of a curve's parameter, on one fold."""

    parameter: str
    value: float
    fold: int


class Point(NamedTuple):
    """The errors of one fit. The defaults are those of a fit that diverged."""

    metric: str = ""
    train: float = np.nan
    validation: float = np.nan
    baseline: float = np.nan

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, objective: Objective, fit: tuple[Targets, np.ndarray], held: tuple[Targets, np.ndarray]
    ) -> "Point":
        """From the targets and outputs of the rows that were fitted, and of those held out."""
        guess = objective.guesses(objective.baseline(objective.totals(fit[0])), held[0])
        losses = [objective.mean_loss(*side) for side in (fit, held, (held[0], guess))]
        return (
            cls(objective.error_name, *map(objective.error, losses))
            if np.isfinite(losses).all()
            else cls()
        )


def trace_curve(
    parameter: str,
    model: str,
    values: Sequence[float] | np.ndarray,
    fold_count: int,
    run: Callable[[list[Setting]], Iterable[Point]],
    progress: Progress = no_progress,
) -> Curve:
    """Measure each value on each fold. `run` gives the points of its settings, in order."""
    if not len(values := np.asarray(values)):
        raise InputError("A curve needs at least one value.")
    settings = [Setting(parameter, x, fold) for x in values.tolist() for fold in range(fold_count)]
    points = []
    for point in run(settings):
        points.append(point)
        progress(f"Tracing the curve over {LABELS[parameter]}", len(points) / len(settings))
    errors = np.array([point[1:] for point in points]).reshape(len(values), -1, 3)
    train, validation, baseline = errors.transpose(2, 0, 1)
    return Curve(
        parameter,
        LABELS[parameter],
        model,
        next((point.metric for point in points if point.metric), "error"),
        values,
        train,
        validation,
        float(np.nan_to_num(np.fmin.reduce(baseline).mean())),
        log_scale=parameter != "degree" and bool(values.min() > 0),
    )


def learning_curve(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    sizes: Sequence[int] | None = None,
    *,
    cv: int | BaseCrossValidator = 5,
) -> Curve:
    """Training and validation error as the estimator is given more rows.

    If the validation error is still falling at the last size, more rows will help.
    """
    return validation_curve(estimator, X, y, "rows", sizes, cv=cv)


def validation_curve(
    estimator: BaseEstimator,
    X: Data,
    y: Data,
    parameter: str,
    values: Sequence[float] | np.ndarray | None = None,
    *,
    cv: int | BaseCrossValidator = 5,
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
        fewest = min(len(fit) for fit, _ in folds)
        values = usual_values(estimator, parameter, fewest, int(np.prod(X.shape[1:])))

    def measure(setting: Setting) -> Point:
        fit, held = folds[setting.fold]
        if parameter == "rows":
            fit = some_rows(fit, int(setting.value), y[fit] if classifies else None)
        copy = configured(estimator, parameter, setting.value)
        if not fitted(copy, sampling.take(X, fit), y[fit]):
            return Point()
        model = Adapted(copy, int(np.prod(y.shape[1:])))
        sides = [
            (Targets(model.codes(y[at])), model.outputs(sampling.take(X, at))) for at in (fit, held)
        ]
        return Point.of(model.objective, *sides)

    return trace_curve(
        parameter, Adapted(estimator).name, values, len(folds), partial(map, measure)
    )


def check_parameter(parameter: str) -> None:
    if parameter not in LABELS:
        raise InputError(f"There is no curve over {parameter!r}. Choose from {', '.join(LABELS)}.")


def usual_values(
    estimator: BaseEstimator, parameter: str, n_rows: int, n_columns: int
) -> np.ndarray:
    if parameter == "rows":
        fewest = min(max(n_rows // 32, 20), max(n_rows // 2, 2))
        return np.unique(np.geomspace(fewest, n_rows, 6).round().astype(int))
    if parameter == "degree":
        degrees = np.arange(1, 13 if n_columns == 1 else 7 if n_columns < 4 else 4)
        widths = np.cumprod((n_columns + degrees.astype(float)) / degrees)
        return degrees[: max(np.sum(widths <= _WIDEST_POLYNOMIAL), 1)]
    if parameter == "penalty":
        return _decades(-3, 5) if Adapted(estimator).kind.on_sum else _decades(-5, 1)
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


def configured(estimator: BaseEstimator, parameter: str, value: float) -> BaseEstimator:
    """An unfitted copy of the estimator with one setting changed."""
    estimator = clone(estimator)
    if parameter == "rows":
        return estimator
    adapted = Adapted(estimator)
    model = adapted.estimator
    if parameter == "degree":
        before = list(adapted.preparation or [])
        powers = PolynomialFeatures(int(value), include_bias=False)
        return make_pipeline(*before, powers, StandardScaler(with_mean=False), model)
    known = model.get_params()
    name = next((name for name in _OPTIONS[parameter] if name in known), None)
    if name is None:
        raise InputError(f"{adapted.name} has no {LABELS[parameter]} to vary.")
    if parameter == "penalty" and known.get("penalty", "") in (None, "none"):
        raise InputError(f'This {adapted.name} has no penalty to vary. Set penalty="l2".')
    if parameter in ("learning_rate", "batch_size") and known.get("solver") == "lbfgs":
        raise InputError(f'The lbfgs solver has no {LABELS[parameter]} to vary. Set solver="adam".')
    settings: dict[str, object] = {name: float(value)}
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


def fitted(estimator: BaseEstimator, X: Data, y: np.ndarray, **keywords: np.ndarray) -> bool:
    """Fit, and say whether that worked. Stopping early or blowing up is what a curve is to show."""
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", ConvergenceWarning)
            estimator.fit(X, y, **keywords)
    except ValueError as error:
        overflowed = any(word in str(error) for word in ("non-finite", "under-/overflow"))
        if not (overflowed or isinstance(error, DivergenceError)):
            raise
        return False
    return True
