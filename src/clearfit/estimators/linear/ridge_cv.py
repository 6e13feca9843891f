"""RidgeCV."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.designs import CrossValidated, check_splits, regression_design
from clearfit.estimators.linear.least_squares import Ridge, solve_each_target
from clearfit.estimators.linear.squares_base import (
    PENALTY_RULES,
    RULE,
    SquaresRegressor,
    check_alphas,
    warn_unless_converged,
)
from clearfit.estimators.types import MatrixLike, Scoring, Splitter
from clearfit.estimators.validation import check_penalty_factor
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.design import Rows
from clearfit.solvers.search import Curve, Trial, choose, mean_and_error, search
from clearfit.solvers.squares.folds import Folds
from clearfit.solvers.squares.grids import RIDGE_PER_DECADE, ridge_grid
from clearfit.solvers.squares.leave_one_out import leave_one_out
from clearfit.solvers.squares.problem import SumOfSquares
from clearfit.solvers.squares.ridge import RidgeSolver, needs_gram, ridge_factor, ridge_problem

_TOL = 1e-4


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


class RidgeCV(CrossValidated, MultiOutputMixin, SquaresRegressor):
    """Ridge with `alpha_` chosen by exact leave-one-out, or by the folds of `cv`.

    The parameters and attributes are scikit-learn's, with `standardize` and `penalty_factor` as in
    `Ridge`. `alphas=None` is a grid scaled to the data, and widened while its best value is at an
    end. `rule="1se"` takes the largest α within a standard error of the best. `alphas_` holds the
    grid, `cv_loss_` the negated score at each α, and `cv_loss_error_` its standard error.
    """

    _rules: ClassVar = PENALTY_RULES | {
        "alphas": rules.NONE | rules.POSITIVE | rules.ARRAY,
        "scoring": rules.NONE | rules.instance_of("the name of a score", str) | rules.CALLABLE,
        "cv": rules.SPLITS,
        "gcv_mode": rules.one_of(None, "auto", "svd", "eigen"),
        "store_cv_results": rules.BOOLEAN,
        "alpha_per_target": rules.BOOLEAN,
        "rule": RULE,
    }

    def __init__(
        self,
        alphas: ArrayLike | None = None,
        *,
        fit_intercept: bool = True,
        scoring: Scoring = None,
        cv: Splitter = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
        rule: str = "best",
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.rule = rule

    @with_one_blas_thread
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """`groups` is passed to the splitter in `cv`."""
        rules.check_parameters(self, self._rules)
        given = None if self.alphas is None else check_alphas(self.alphas)
        self._check_combination(given, groups)
        design, is_matrix = regression_design(
            self, X, y, sample_weight, several=True, groups=groups
        )
        worst = [0.0]
        if self.cv is None:
            if design.n_rows < 2:
                raise InputError("Leaving one row out needs at least 2 rows, but n_samples=1.")
            solver = self._solver(ridge_problem(design, self.fit_intercept))
            evaluate = partial(self._left_out_losses, solver)
        else:
            splits = check_splits(self.cv, design, X, y, groups)
            folds = Folds(design, splits, self.fit_intercept, needs_gram(design))
            solver, evaluate = self._solver(folds.whole), partial(self._fold_losses, folds, worst)
        problem = solver.problem
        if given is None:
            grid, more = ridge_grid(problem, solver.factor), 2 * RIDGE_PER_DECADE
            found = search(evaluate, grid, weaker=more, stronger=more)
            curve = Curve(found.penalties[::-1].copy(), found.trials[::-1])
        else:
            curve = Curve(given, evaluate(given))
        self._choose(curve)
        if self.store_cv_results:
            self._store(design.labels(), np.array(curve.details))
        solution = solve_each_target(solver, np.atleast_1d(self.alpha_))
        self._record(problem, solution, _TOL, y_is_matrix=is_matrix)
        self.converged_ &= warn_unless_converged("A fit in cross-validation", max(worst), _TOL)
        return self

    def _check_combination(self, alphas: np.ndarray | None, groups: ArrayLike | None) -> None:
        if self.cv is not None:
            for name in ("store_cv_results", "alpha_per_target"):
                if getattr(self, name):
                    raise InputError(f"cv!=None and {name}=True are incompatible.")
        elif alphas is not None and not alphas.all():
            raise InputError("alphas must be above 0 for leave-one-out. Pass cv to try 0.")
        elif self.rule == "1se" and self.scoring is not None:
            raise InputError('rule="1se" with scoring needs folds to score: pass cv.')
        elif groups is not None:
            raise InputError("groups needs a cv that uses them, such as GroupKFold().")

    def _solver(self, problem: SumOfSquares) -> RidgeSolver:
        factor = check_penalty_factor(self.penalty_factor, problem.design.n_columns)
        return RidgeSolver(problem, ridge_factor(problem, factor, self.standardize), _TOL)

    def _scorer(self, weight: np.ndarray | None) -> Callable[..., float]:
        from sklearn.metrics import get_scorer

        try:
            scorer = get_scorer(self.scoring)
        except ValueError as error:
            raise InputError(f"scoring: {error}") from error
        return scorer if weight is None else partial(scorer, sample_weight=weight)

    def _left_out_losses(self, solver: RidgeSolver, alphas: np.ndarray) -> list[Trial]:
        keep = self.store_cv_results or self.scoring is not None
        rescaled = self._solver if self.standardize else None
        trials = leave_one_out(solver, alphas, self.alpha_per_target, keep, rescaled)
        if self.scoring is None:
            return trials
        labels = solver.problem.design.labels()
        y, scorer = labels.y, self._scorer(labels.weight)
        for at, (mean, _, residuals, _) in enumerate(trials):
            predictions = y - residuals.T.reshape(y.shape)
            pairs = (
                zip(predictions.T, y.T, strict=True) if np.size(mean) > 1 else [(predictions, y)]
            )
            loss = -np.array([scorer(_Echo(), *pair) for pair in pairs])
            trials[at] = Trial(loss, np.nan * loss, residuals)
        return trials

    def _fold_losses(self, folds: Folds, worst: list[float], alphas: np.ndarray) -> list[Trial]:
        """Adds the optimality of each fold's worst fit to `worst`."""
        losses = np.empty((len(alphas), 1, len(folds.splits)))
        for fold in range(len(folds.splits)):
            problem = folds.train(fold)
            solver = self._solver(problem)
            coefs = solver.path(alphas)
            worst.append(solver.worst_optimality)
            intercepts = problem.intercept(coefs)
            if self.scoring is None:
                errors, variances = folds.errors(fold, coefs, intercepts)
                if not variances.all():
                    # R² has no meaning on one row or a constant target: use all the rows' spread.
                    overall = folds.whole.moments.target_squares / folds.whole.weight
                    variances = np.where(
                        variances > 0, variances, np.where(overall > 0, overall, 1)
                    )
                losses[:, 0, fold] = (errors / variances).mean(axis=1) - 1
            else:
                losses[:, 0, fold] = self._scored(folds.test(fold).gather(), coefs, intercepts)
        return [Trial(*mean_and_error(own), None) for own in losses]

    def _scored(self, test: Rows, coefs: np.ndarray, intercepts: np.ndarray) -> list[float]:
        scorer, model, losses = self._scorer(test.weight), Ridge(), []
        model.n_features_in_ = coefs.shape[-1]
        for coef, intercept in zip(coefs, intercepts, strict=True):
            model.coef_ = coef if len(coef) > 1 else coef[0]
            model.intercept_ = intercept if len(coef) > 1 else intercept[0]
            losses.append(-scorer(model, test.X, test.y))
        return losses

    def _choose(self, curve: Curve) -> None:
        alphas, mean, error = curve.penalties, curve.loss, curve.error
        if np.isnan(mean).all():
            raise InputError("scoring gave NaN for every alpha.")
        chosen = [choose(alphas, *own, self.rule) for own in zip(mean.T, error.T, strict=True)]
        shown: Any = 0 if len(chosen) == 1 else slice(None)
        self.alphas_, self.cv_loss_, self.cv_loss_error_ = alphas, mean[:, shown], error[:, shown]
        self.alpha_ = alphas[chosen][shown]
        self.best_score_ = -mean[chosen, range(len(chosen))][shown]

    def _store(self, rows: Rows, residuals: np.ndarray) -> None:
        """Each row's weighted squared error or, with `scoring`, its prediction."""
        residuals = residuals.T
        if self.scoring is not None:
            results = rows.y.reshape(len(rows.y), -1, 1) - residuals
        else:
            results = residuals**2 * (1.0 if rows.weight is None else rows.weight[:, None, None])
        self.cv_results_ = np.ascontiguousarray(results.reshape(*rows.y.shape, -1))
