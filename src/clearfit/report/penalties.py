"""The penalty path of a fitted linear estimator."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from clearfit.diagnosis import traits
from clearfit.errors import InputError
from clearfit.report.measured import feature_names, final_step, prepared
from clearfit.report.records import PenaltyPath
from clearfit.report.summaries import leading_paths

_PENALTIES = 25


def cross_validation(model: Any) -> PenaltyPath:
    """The validation errors that a ``*CV`` estimator kept, at the ``l1_ratio`` that it chose."""
    last = final_step(model)
    found = (type(last).__name__, *_penalty(last))
    if np.ndim(getattr(last, "cv_loss_", 0.0)) == 1:
        curve = (last.alphas_, last.cv_loss_, last.cv_loss_error_)
        return PenaltyPath(*found, *curve, "validation loss")
    if hasattr(last, "mse_path_"):
        penalties, folds, metric = last.alphas_, last.mse_path_, "mean squared error"
        if folds.ndim == 3:
            index = list(last.l1_ratio).index(last.l1_ratio_)
            penalties, folds = penalties[index] if penalties.ndim == 2 else penalties, folds[index]
    elif isinstance(getattr(last, "scores_", None), np.ndarray):
        index = int(np.argmax(np.ravel(last.l1_ratios_) == last.l1_ratio_))
        penalties, folds, metric = last.Cs_, last.scores_[:, index].T, "score, higher is better"
    else:
        raise InputError(
            f"This {type(last).__name__} keeps no validation errors by penalty. "
            "plot.validation_curve(model, X, y, 'penalty') measures them."
        )
    std_errors = folds.std(axis=1) / np.sqrt(max(folds.shape[1] - 1, 1))
    return PenaltyPath(*found, penalties, folds.mean(axis=1), std_errors, metric)


def refitted_path(model: Any, X: Any, y: Any) -> PenaltyPath:
    """The coefficients of copies of the model, fitted with penalties on both sides of its own."""
    names, last, X = feature_names(model), final_step(model), prepared(model, X)
    parameter, chosen = _penalty(last)
    strength, l1_share = traits.penalty(last)
    if not strength:
        raise InputError(f"This {type(last).__name__} has no penalty, and so no path.")
    # An L1 penalty zeroes everything within a few decades; an L2 penalty shrinks slowly.
    factors = np.logspace(-2, 2.5, _PENALTIES) if l1_share else np.logspace(-3, 5, _PENALTIES)
    penalties = chosen / factors if parameter == "C" else chosen * factors
    copy, coefficients = _without_search(last), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for penalty in penalties:
            copy.set_params(**{"C" if parameter == "C" else "alpha": penalty})
            coefficients.append(np.array(copy.fit(X, y).coef_))
    names, curves = leading_paths(np.array(coefficients), names)
    return PenaltyPath(
        type(last).__name__, parameter, chosen, penalties, names=names, coefficients=curves
    )


def _penalty(model: Any) -> tuple[str, float]:
    strength = traits.penalty(model)[0]
    if traits.is_a(model, "LogisticRegression", "LogisticRegressionCV") and strength:
        return "C", 1 / strength
    return "α", strength


def _without_search(model: Any) -> Any:
    """An unfitted copy; of a ``*CV`` estimator, clearfit's plain one with the same settings."""
    import clearfit

    name = type(model).__name__
    if not name.endswith("CV"):
        return clone(model)
    plain = getattr(clearfit, name.removesuffix("CV"))()
    settings = model.get_params() | {"l1_ratio": traits.penalty(model)[1]}
    shared = (
        "fit_intercept",
        "l1_ratio",
        "standardize",
        "penalty_factor",
        "class_weight",
        "positive",
    )
    return plain.set_params(
        **{k: settings[k] for k in shared if k in settings.keys() & plain.get_params()}
    )
