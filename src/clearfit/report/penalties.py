"""The penalty path of a fitted linear estimator."""

import warnings

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

import clearfit
from clearfit.diagnosis.adapter import Adapted
from clearfit.diagnosis.sampling import Data
from clearfit.errors import InputError
from clearfit.report.measured import feature_namer
from clearfit.report.records import PenaltyPath
from clearfit.report.summaries import leading_paths

_PENALTIES = 25
_SHARED_SETTINGS = {
    "fit_intercept",
    "l1_ratio",
    "standardize",
    "penalty_factor",
    "class_weight",
    "positive",
}


def cross_validation(model: Adapted) -> PenaltyPath:
    """The validation errors that a ``*CV`` estimator kept, at the ``l1_ratio`` that it chose."""
    last, found = model.estimator, (model.name, *_chosen(model))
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
            f"This {model.name} keeps no validation errors by penalty. "
            "plot.validation_curve(model, X, y, 'penalty') measures them."
        )
    std_errors = folds.std(axis=1) / np.sqrt(max(folds.shape[1] - 1, 1))
    return PenaltyPath(*found, penalties, folds.mean(axis=1), std_errors, metric)


def refitted_path(model: Adapted, X: Data, y: Data) -> PenaltyPath:
    """The coefficients of copies of the model, fitted with penalties on both sides of its own."""
    name_of, X, penalty = feature_namer(model), model.prepared(X), model.penalty
    if not penalty.strength:
        raise InputError(f"This {model.name} has no penalty, and so no path.")
    # An L1 penalty zeroes everything within a few decades; an L2 penalty shrinks slowly.
    weakest, strongest = (-2.0, 2.5) if penalty.l1_share else (-3.0, 5.0)
    strengths = penalty.strength * np.logspace(weakest, strongest, _PENALTIES)
    penalties = 1 / strengths if penalty.parameter == "C" else strengths
    copy, coefficients = _untuned(model), []
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for value in penalties:
            copy.set_params(**{penalty.parameter: value})
            coefficients.append(np.array(copy.fit(X, y).coef_))
    names, curves = leading_paths(np.array(coefficients), name_of)
    return PenaltyPath(model.name, *_chosen(model), penalties, names=names, coefficients=curves)


def _chosen(model: Adapted) -> tuple[str, float]:
    parameter, strength, *_ = model.penalty
    return ("C", 1 / strength) if parameter == "C" and strength else ("α", strength)


def _untuned(model: Adapted) -> BaseEstimator:
    """An unfitted copy; of a ``*CV`` estimator, clearfit's plain one with the same settings."""
    if not model.kind.untuned:
        return clone(model.estimator)
    plain = getattr(clearfit, model.kind.untuned)()
    settings = model.settings | {"l1_ratio": model.penalty.l1_share}
    shared = _SHARED_SETTINGS & settings.keys() & plain.get_params().keys()
    return plain.set_params(**{name: settings[name] for name in shared})
