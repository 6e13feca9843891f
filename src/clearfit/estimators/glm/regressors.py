"""PoissonRegressor, GammaRegressor and TweedieRegressor."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from clearfit.cluster.connection import is_lazy
from clearfit.estimators import parameters as rules
from clearfit.estimators.designs import regression_design
from clearfit.estimators.glm.base import GLM_RULES, GeneralisedLinearModel
from clearfit.estimators.lazy import blockwise, outputs_beside
from clearfit.estimators.summaries import check_inference
from clearfit.estimators.types import MatrixLike
from clearfit.estimators.validation import check_numbers, column_names, require_fitted
from clearfit.kernels.glm.sums import LOSS, Family, loss_sums
from clearfit.maths.losses import (
    GammaLoss,
    IdentityLink,
    Loss,
    PoissonLoss,
    SquaredError,
    tweedie_loss,
)
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.design import Design
from clearfit.solvers.glm.data import Data, measure, power_of
from clearfit.solvers.glm.fit import fit_glm
from clearfit.solvers.glm.inference import summarise_glm
from clearfit.solvers.glm.selection import null_model
from clearfit.solvers.summary import Summary


class DevianceRegressor(RegressorMixin, GeneralisedLinearModel):
    """Minimises mean deviance/2 + alpha·Σ penalty_factor·(r·|w| + (1 − r)·w²/2); r is `l1_ratio`.

    The parameters and attributes are scikit-learn's, with these besides:

    - `standardize` penalises the coefficients of standardised columns; `coef_` keeps its units.
    - `tol` bounds `optimality_`, whose square estimates the objective's relative excess.
    - `converged_` says that a duality gap has proven that excess to be below (10·`tol`)², or
      below `tol` under an L1 term on many columns.
    - `separation_` is None, or the columns that leave an unpenalised fit without an optimum.
    """

    _rules: ClassVar = GLM_RULES | {
        "alpha": rules.NON_NEGATIVE,
        "l1_ratio": rules.FRACTION,
        "solver": rules.one_of("auto", "lbfgs", "newton-cg", "newton-cholesky"),
        "warm_start": rules.BOOLEAN,
    }
    _MORE_PENALTY, _NO_PENALTY = "raise alpha", "alpha=0"
    _HAS_DISPERSION = True

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.standardize = standardize
        self.penalty_factor = penalty_factor

    def loss_function(self) -> Loss:
        """Half the deviance of one row, with its link: `mean` turns a score into a prediction."""
        raise NotImplementedError

    def _data(
        self,
        X: MatrixLike | Design,
        y: ArrayLike | None,
        weight: ArrayLike | None,
        offset: ArrayLike | None,
        groups: ArrayLike | None = None,
        reset: bool = False,
    ) -> Data:
        design, _ = regression_design(
            self,
            X,
            y,
            weight,
            several=False,
            reset=reset,
            offset=offset,
            groups=groups,
            least_squares=False,
        )
        if reset and hasattr(design, "kept_if_room"):
            design = design.kept_if_room()
        exact = self.standardize or not reset
        return measure(design, self.loss_function(), self.fit_intercept, exact)

    @with_one_blas_thread
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows of X. `offset` is added to each row's score, as log(exposure) is."""
        rules.check_parameters(self, self._rules)
        data = self._data(X, y, sample_weight, offset, reset=True)
        strength = self.alpha * data.weight
        result = fit_glm(data, self._settings(), strength, self.l1_ratio, self._warm_model(1))
        self.coef_, self.intercept_ = result.model[0, :-1].copy(), result.model[0, -1]
        self.n_iter_ = len(result.history["loss"])
        self._record_verdict(result, 1 / data.weight)
        return self

    def predict(self, X: MatrixLike, offset: ArrayLike | None = None) -> np.ndarray:
        """The expected target of each row. `offset` is added to its score, as in `fit`."""
        if offset is None or not is_lazy(X):
            return self._means(X, offset)
        from dask.array import from_array

        # Only one computation of both keeps each offset with its row.
        scores, offset, _ = outputs_beside(self._outputs, X, offset, None)
        offset = check_numbers(np.asarray(offset).tolist(), "offset", len(scores))
        return from_array(self.loss_function().mean(scores[:, 0] + offset))

    @blockwise
    def _means(self, X: MatrixLike, offset: ArrayLike | None) -> np.ndarray:
        scores = self._outputs(X)[:, 0]
        if offset is not None:
            scores += check_numbers(offset, "offset", len(scores))
        return self.loss_function().mean(scores)

    def score(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """D²: 1 less the deviance over that of a model with only an intercept and the offset."""
        require_fitted(self, "coef_")
        design, _ = regression_design(
            self,
            X,
            y,
            sample_weight,
            several=False,
            reset=False,
            offset=offset,
            least_squares=False,
        )
        data = measure(design, self.loss_function())
        fitted, null = (
            design.sum_over_rows(loss_sums, Family(data.family.loss), model)[0][LOSS]
            for model in (self._model(), null_model(data))
        )
        # As for R², a constant y has nothing to explain.
        noise = 1e-8 * data.resolution
        return float(1 - fitted / null if null > noise else fitted <= noise)

    def summary(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        level: float = 0.95,
        errors: str = "classical",
        groups: ArrayLike | None = None,
        weights_are_counts: bool = False,
    ) -> Summary:
        """Estimates, standard errors, p-values, intervals at `level` and inflation factors.

        The fit must be unpenalised. The model keeps no rows, so give it those it was fitted to.
        ``errors="robust"`` gives sandwich errors, and `groups` clustered ones. Weights bring
        sandwich errors too, unless `weights_are_counts`.
        """
        inference = check_inference(self, level, errors, weights_are_counts)
        self._require_unpenalised(self.alpha)
        data = self._data(X, y, sample_weight, offset, groups)
        names = column_names(self)
        return summarise_glm(
            data, self._model(), names, inference, self.tol, has_dispersion=self._HAS_DISPERSION
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Tags are read before `fit` has checked the parameters.
        if rules.number().allows(getattr(self, "power", 1)):
            tags.target_tags.positive_only = bool((power_of(self.loss_function()) or 0) > 0)
        return tags


class PoissonRegressor(DevianceRegressor):
    """For counts and rates: the mean is exp(score), and the variance equals the mean.

    The objective, parameters and attributes are those of `DevianceRegressor`.
    """

    _HAS_DISPERSION = False

    def loss_function(self) -> Loss:
        return PoissonLoss()


class GammaRegressor(DevianceRegressor):
    """For positive amounts: the mean is exp(score), and the spread is proportional to the mean.

    The objective, parameters and attributes are those of `DevianceRegressor`.
    """

    def loss_function(self) -> Loss:
        return GammaLoss()


class TweedieRegressor(DevianceRegressor):
    """The variance is proportional to the mean to the `power`.

    0 is least squares, 1 Poisson and 2 gamma. Between 1 and 2 it suits amounts that are often 0.
    `link` is "log", "identity", or "auto" for the logarithm where the power is above 0. The
    objective, the other parameters and the attributes are those of `DevianceRegressor`.
    """

    _rules: ClassVar = DevianceRegressor._rules | {
        "power": rules.number(ends="()"),
        "link": rules.one_of("auto", "identity", "log"),
    }

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            l1_ratio=l1_ratio,
            fit_intercept=fit_intercept,
            solver=solver,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            verbose=verbose,
            standardize=standardize,
            penalty_factor=penalty_factor,
        )
        self.power = power
        self.link = link

    def loss_function(self) -> Loss:
        if self.link == "log" or (self.link == "auto" and self.power > 0):
            return tweedie_loss(self.power)
        return SquaredError() if self.power == 0 else IdentityLink(tweedie_loss(self.power))
