"""glm_path: a generalised linear model at each of many penalties."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from clearfit.errors import InputError, SeparationWarning
from clearfit.estimators import parameters as rules
from clearfit.estimators.glm.logistic import LogisticRegression
from clearfit.estimators.glm.regressors import TweedieRegressor
from clearfit.estimators.linear.squares_base import check_alphas
from clearfit.estimators.types import MatrixLike
from clearfit.estimators.validation import column_names
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.glm.data import measure
from clearfit.solvers.glm.fit import fit_path
from clearfit.solvers.glm.inference import describe
from clearfit.solvers.glm.selection import strongest_l1

_POWERS = {"poisson": 1.0, "gamma": 2.0}
# No L2 penalty makes a coefficient 0, so its grid starts where this ratio's would, as in glmnet.
_LEAST_RATIO = 1e-3


@with_one_blas_thread
def glm_path(
    X: MatrixLike,
    y: ArrayLike,
    loss: str,
    *,
    alphas: int | ArrayLike = 100,
    l1_ratio: float = 1.0,
    eps: float = 1e-3,
    power: float = 1.5,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: ArrayLike | None = None,
    tol: float = 1e-4,
    max_iter: int = 100,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``(alphas, coefs, intercepts)`` for mean loss + α·(r‖w‖₁ + (1 − r)‖w‖²/2), largest α first.

    `loss` is "log_loss", "poisson", "gamma" or "tweedie" (with `power`, under a log link). `alphas`
    is a list, or the length of a grid from the α that leaves every coefficient at zero down to
    `eps` times that. `coefs` is (columns, alphas) and `intercepts` (alphas,); with three or more
    classes, both have the sorted classes as a first axis.
    """
    rules.one_of("log_loss", "poisson", "gamma", "tweedie").check("loss", loss)
    (rules.integer(1) | rules.ARRAY).check("alphas", alphas)
    rules.number(0, 1, "(]").check("eps", eps)
    rules.FRACTION.check("l1_ratio", l1_ratio)
    model = LogisticRegression() if loss == "log_loss" else TweedieRegressor(link="log")
    model.fit_intercept, model.standardize = fit_intercept, standardize
    model.penalty_factor, model.tol, model.max_iter = penalty_factor, tol, max_iter
    if isinstance(model, TweedieRegressor):
        model.power = _POWERS.get(loss, power)
        rules.check_parameters(model, model._rules)
        data = model._data(X, y, sample_weight, offset, reset=True)
    else:
        rules.check_parameters(model, model._rules)
        design, classes = model._design(X, y, sample_weight, offset=offset)
        if offset is not None and len(classes) > 2:
            raise InputError(f"An offset needs two classes, but y has {len(classes)}.")
        data = measure(design, len(classes), fit_intercept, exact=standardize)
    settings = model._settings()
    if isinstance(alphas, (int, np.integer)):
        first = strongest_l1(data, settings) / (data.weight * max(l1_ratio, _LEAST_RATIO)) or 1.0
        grid = np.geomspace(first, eps * first, alphas)
    else:
        grid = -np.sort(-check_alphas(alphas))
    results = list(fit_path(data, settings, grid * data.weight, l1_ratio))
    for alpha, result in zip(grid, results, strict=True):
        if result.separation:
            found = describe(result.separation, column_names(model), loss == "log_loss")
            warnings.warn(f"{found} There is no best fit at alpha={alpha:g}.", SeparationWarning, 3)
        elif not result.converged:
            message = f"The fit at alpha={alpha:g} did not converge. Raise max_iter, or eps."
            warnings.warn(message, ConvergenceWarning, 3)
        if not result.converged:
            break
    models = np.stack([result.model for result in results], axis=-1)
    models = models if len(models) > 1 else models[0]
    return grid, models[..., :-1, :], models[..., -1, :]
