"""What kind of model is being diagnosed.

clearfit's estimators and scikit-learn's share their names, so the names decide.
"""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline


def unwrapped(model: Any) -> tuple[Any, Pipeline | None]:
    """The estimator inside a search or a pipeline, and any steps that prepare its rows."""
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return model, None
    steps = [(name, step) for name, step in model.steps[:-1] if step not in (None, "passthrough")]
    return model[-1], Pipeline(steps) if steps else None


def prepared_names(preparation: Pipeline) -> list[str] | None:
    """The names of the columns that these steps give; None if a step does not name its own."""
    try:
        return [str(name) for name in preparation.get_feature_names_out()]
    except AttributeError:
        return None


def is_a(model: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(model).__mro__)


def is_ours(model: Any) -> bool:
    return any(kind.__module__.startswith("clearfit.") for kind in type(model).__mro__)


def is_linear(model: Any) -> bool:
    return hasattr(model, "coef_")


def is_network(model: Any) -> bool:
    return is_a(model, "MLPClassifier", "MLPRegressor")


def is_cross_validated(model: Any) -> bool:
    return is_a(model, "RidgeCV", "LassoCV", "ElasticNetCV", "LogisticRegressionCV")


def is_stochastic(model: Any) -> bool:
    """Whether it is a linear model that takes one step per row."""
    return is_a(model, "SGDRegressor", "SGDClassifier", "Perceptron")


def steps_in_raw_units(model: Any) -> bool:
    """Whether it takes gradient steps of one size in all columns, whatever their scales."""
    if getattr(model, "standardize", False):
        return False
    if is_stochastic(model):
        return getattr(model, "learning_rate", None) != "auto"
    return is_network(model) or is_a(model, "LMSRegressor")


def penalty(model: Any) -> tuple[float, float]:
    """The strength of a linear model's penalty (alpha, or 1/C) and the L1 share of it."""
    kind = getattr(model, "penalty", "")
    if kind is None or kind == "none":
        return 0.0, 0.0
    if is_a(model, "LogisticRegression", "LogisticRegressionCV"):
        strength = 1 / np.mean(_chosen(model, "C", np.inf))
    else:
        strength = np.mean(_chosen(model, "alpha", 0.0))
    share = {"l1": 1.0, "l2": 0.0}.get(kind, _chosen(model, "l1_ratio", 0.0))
    if is_a(model, "Lasso", "LassoCV", "MultiTaskLasso"):
        share = 1.0
    return float(strength), float(np.ravel(share)[0] or 0.0)


def _chosen(model: Any, name: str, default: float) -> Any:
    return getattr(model, f"{name}_", getattr(model, name, default))


def loss_curve(model: Any) -> np.ndarray:
    """The training loss after each iteration; empty where the model keeps none."""
    curve = model.history_["loss"] if hasattr(model, "history_") else vars(model).get("loss_curve_")
    return np.asarray([] if curve is None else curve, dtype=float)
