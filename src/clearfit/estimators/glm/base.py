"""What the generalised linear estimators share: settings for the solver, and its verdict."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from clearfit.errors import InputError, SeparationWarning
from clearfit.estimators import parameters as rules
from clearfit.estimators.linear.base import LinearModel
from clearfit.estimators.linear.squares_base import PENALTY_RULES
from clearfit.estimators.validation import check_penalty_factor, column_names
from clearfit.solvers.glm.inference import describe
from clearfit.solvers.glm.solve import Result, Settings

GLM_RULES = PENALTY_RULES | {
    "tol": rules.NON_NEGATIVE,
    "max_iter": rules.integer(0),
    "verbose": rules.VERBOSE,
}


class GeneralisedLinearModel(LinearModel):
    fit_intercept: bool
    standardize: bool
    penalty_factor: ArrayLike | None
    solver: str
    tol: float
    max_iter: int
    # How to ask this estimator for more of a penalty, and for none.
    _MORE_PENALTY: str
    _NO_PENALTY: str

    def _settings(self) -> Settings:
        factor = check_penalty_factor(self.penalty_factor, self.n_features_in_)
        seed = getattr(self, "random_state", 0)
        return Settings(factor, self.standardize, self.solver, self.tol, self.max_iter, seed)

    def _model(self) -> np.ndarray:
        """The coefficients and then the intercepts: (outputs, columns + 1)."""
        coef = np.array(self._dense_coef(), np.float64, order="C", ndmin=2)
        return np.column_stack([coef, np.broadcast_to(self.intercept_, len(coef))])

    def _warm_model(self, outputs: int) -> np.ndarray | None:
        if not (getattr(self, "warm_start", False) and hasattr(self, "coef_")):
            return None
        model, shape = self._model(), (outputs, self.n_features_in_)
        if model[:, :-1].shape != shape:
            raise InputError(
                f"warm_start needs the same classes and columns as before: coef_ has shape "
                f"{model[:, :-1].shape}, and this X and y need {shape}."
            )
        return model

    def _require_unpenalised(self, strength: float) -> None:
        if strength > 0 and self._settings().factor.any():
            raise InputError(
                "summary needs an unpenalised fit, since a penalty biases the estimates and their "
                f"p-values. Fit with {self._NO_PENALTY}."
            )

    def _record_verdict(self, result: Result, loss_factor: float) -> None:
        """`loss_factor` turns the solver's objective into the estimator's."""
        self.history_ = result.history | {"loss": result.history["loss"] * loss_factor}
        optimality = self.history_["optimality"]
        self.optimality_ = float(optimality[-1]) if len(optimality) else np.inf
        self.converged_, self.separation_ = result.converged, result.separation
        if result.converged:
            return
        names, category = column_names(self), ConvergenceWarning
        message = (
            f"{type(self).__name__} did not converge in {len(optimality)} iterations: "
            f"optimality_ is {self.optimality_:.1e} and tol is {self.tol:g}."
        )
        if result.separation:
            category = SeparationWarning
            message = (
                f"{describe(result.separation, names, hasattr(self, 'classes_'))} Without a "
                "penalty there is no best fit, and the size of those coefficients means nothing. "
                f"To get one, {self._MORE_PENALTY}; and check that the columns do not give the "
                "answer away."
            )
        if not result.separation and result.worst_column is not None:
            message += (
                f" Column {names[result.worst_column]!r} is furthest from its optimum: look there "
                "for codes such as 99999999, or for a near copy of another column."
            )
        if not result.separation and len(optimality) == self.max_iter:
            message += f" Raise max_iter, or {self._MORE_PENALTY}."
        warnings.warn(message, category, stacklevel=4)
