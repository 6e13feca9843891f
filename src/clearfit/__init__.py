"""Regularised linear models and feed-forward networks for tables."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names are handed on lazily: importing scikit-learn alone takes most of a second.
_NAMES_BY_MODULE = {
    "errors": ["DivergenceError", "InputError", "SeparationWarning"],
    "maths.norms": ["distance", "norm"],
    "estimators.linear.least_squares": ["LinearRegression", "Ridge"],
    "estimators.linear.ridge_cv": ["RidgeCV"],
    "estimators.linear.lasso": ["ElasticNet", "Lasso", "MultiTaskLasso"],
    "estimators.linear.lasso_cv": ["ElasticNetCV", "LassoCV"],
    "estimators.linear.paths": ["enet_path", "lasso_path", "ridge_path"],
    "estimators.glm.logistic": ["LogisticRegression"],
    "estimators.glm.logistic_cv": ["LogisticRegressionCV"],
    "estimators.linear.sgd": ["Perceptron", "SGDClassifier", "SGDRegressor"],
    "estimators.linear.lms": ["LMSRegressor"],
    "estimators.mlp.estimators": ["MLPClassifier", "MLPRegressor"],
    "trace.expression": ["trace_expression"],
    "trace.activations": ["activation_plot", "activation_table"],
    "trace.exercise": ["make_exercise"],
    "workflow.export": ["to_onnx"],
    "trace.network": ["Network"],
    "trace.linear_step": ["trace_step"],
    "diagnosis.diagnose": ["diagnose"],
    "diagnosis.curves": ["learning_curve", "validation_curve"],
    "workflow.table_model": ["TableModel"],
    "workflow.fit": ["fit"],
    "workflow.compare.run": ["compare"],
    "formats.model_file": ["load", "save"],
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_SUBMODULES = ["augment", "plot"]

__all__ = sorted(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"clearfit.{name}")
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'clearfit' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"clearfit.{_MODULE_BY_NAME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*_MODULE_BY_NAME, *_SUBMODULES])
