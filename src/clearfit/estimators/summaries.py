"""The options of every estimator's `summary`."""

from sklearn.base import BaseEstimator

from clearfit.estimators import parameters as rules
from clearfit.estimators.validation import require_fitted
from clearfit.solvers.summary import Inference


def check_inference(
    estimator: BaseEstimator, level: float, errors: str, weights_are_counts: bool
) -> Inference:
    require_fitted(estimator, "coef_")
    rules.number(0, 1, "()").check("level", level)
    rules.one_of("classical", "robust").check("errors", errors)
    rules.BOOLEAN.check("weights_are_counts", weights_are_counts)
    return Inference(level, errors == "robust", bool(weights_are_counts))
