"""ElasticNetCV and LassoCV."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.designs import CrossValidated, check_splits, regression_design
from clearfit.estimators.linear.paths import (
    DESCENT_RULES,
    GRID_RULES,
    dual_gap,
    enet_path,
    lasso_path,
    path_grid,
    settings_of,
)
from clearfit.estimators.linear.squares_base import (
    RULE,
    SquaresRegressor,
    warn_unless_converged,
)
from clearfit.estimators.types import MatrixLike, Seed, Splitter
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.search import choose, mean_and_error
from clearfit.solvers.squares.lasso import LassoSolver
from clearfit.solvers.squares.lasso_cv import cross_validate, lasso_folds

_DEFAULT_EPS = 1e-3


class ElasticNetCV(CrossValidated, SquaresRegressor):
    """`ElasticNet` with `alpha_` and `l1_ratio_` chosen by the folds' mean squared error.

    The parameters and attributes are scikit-learn's, with `standardize` and `penalty_factor` as in
    `ElasticNet`. Unless `eps` or a list of `alphas` is given, the grid goes on down while its best
    value is its last. `rule="1se"` takes the largest α within a standard error of the best.
    `cv_loss_` holds the mean error at each of `alphas_`, and `cv_loss_error_` its standard error.
    """

    _rules: ClassVar = (
        DESCENT_RULES
        | GRID_RULES
        | {
            "l1_ratio": rules.FRACTION | rules.ARRAY,
            "cv": rules.SPLITS,
            "verbose": rules.VERBOSE,
            "n_jobs": rules.N_JOBS,
            "rule": RULE,
        }
    )
    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: float | ArrayLike = 0.5,
        eps: float = _DEFAULT_EPS,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: bool | str | ArrayLike = "auto",
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
        cv: Splitter = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        rule: str = "best",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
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
        ratios = self._l1_ratios()
        design, _ = regression_design(self, X, y, sample_weight, several=False, groups=groups)
        splits = check_splits(self.cv, design, X, y, groups)
        folds = lasso_folds(design, splits, self.fit_intercept)
        settings = [settings_of(self, ratio) for ratio in ratios]
        grids = np.array([path_grid(folds.whole, each, self.alphas, self.eps) for each in settings])
        is_given = np.ndim(self.alphas) > 0
        widen = not is_given and self.eps == _DEFAULT_EPS and grids.shape[1] > 1
        alphas, errors, optimality = cross_validate(folds, settings, grids, widen)
        loss, error = mean_and_error(errors)
        ratio = int(loss.min(axis=1).argmin())
        chosen = choose(alphas[ratio], loss[ratio], error[ratio], self.rule)
        self.alpha_, self.l1_ratio_ = float(alphas[ratio, chosen]), ratios[ratio]
        shown: Any = 0 if len(ratios) == 1 else slice(None)
        self.alphas_ = alphas[0 if is_given else shown]
        self.mse_path_ = np.squeeze(errors)
        self.cv_loss_, self.cv_loss_error_ = loss[shown], error[shown]
        solver = LassoSolver(folds.whole, settings[ratio])
        # Coming down the grid is quicker than starting cold at a small α.
        for alpha in alphas[ratio, 10:chosen:10].tolist():
            solver.solve(alpha, final=False)
        solution = solver.solve(self.alpha_)
        self.n_iter_, self.dual_gap_ = len(solution.loss), dual_gap(solution)
        self._record(folds.whole, solution, self.tol, y_is_matrix=False)
        self.converged_ &= warn_unless_converged("A fit in cross-validation", optimality, self.tol)
        return self

    def _l1_ratios(self) -> list[float]:
        ratios = np.ravel(self.l1_ratio).tolist()
        if not ratios:
            raise InputError("l1_ratio is empty.")
        for ratio in ratios:
            rules.FRACTION.check("l1_ratio", ratio)
        return ratios


class LassoCV(ElasticNetCV):
    """`Lasso` with `alpha_` chosen by the folds' mean squared error. See `ElasticNetCV`."""

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = _DEFAULT_EPS,
        alphas: int | ArrayLike = 100,
        fit_intercept: bool = True,
        precompute: bool | str | ArrayLike = "auto",
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
        cv: Splitter = None,
        verbose: int = False,
        n_jobs: int | None = None,
        rule: str = "best",
    ) -> None:
        super().__init__(
            l1_ratio=1.0,
            eps=eps,
            alphas=alphas,
            fit_intercept=fit_intercept,
            precompute=precompute,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            positive=positive,
            random_state=random_state,
            selection=selection,
            standardize=standardize,
            penalty_factor=penalty_factor,
            cv=cv,
            verbose=verbose,
            n_jobs=n_jobs,
            rule=rule,
        )
