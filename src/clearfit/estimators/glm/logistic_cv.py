"""LogisticRegressionCV."""

import warnings
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer_names

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.designs import CrossValidated
from clearfit.estimators.glm.folds import (
    DEFAULT_SCORING,
    folds_in_memory,
    lazy_folds,
    score_outputs,
    scorer_for,
)
from clearfit.estimators.glm.logistic import SHARED_RULES, UNSPECIFIED, LogisticModel
from clearfit.estimators.lazy import is_spread_out, lazy_classification, outputs_beside
from clearfit.estimators.linear.squares_base import RULE
from clearfit.estimators.types import ClassWeight, MatrixLike, Scoring, Seed, Splitter
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.design import Design
from clearfit.solvers.glm.data import measure
from clearfit.solvers.glm.fit import fit_glm
from clearfit.solvers.glm.selection import Paths, cross_validate, default_grid
from clearfit.solvers.search import choose, mean_and_error


def _numbers(values: object, name: str, rule: rules.Rule) -> np.ndarray:
    listed = np.array(values, object)
    if listed.ndim != 1 or len(listed) == 0:
        raise InputError(f"{name} must be a list of one or more numbers; got {values!r}.")
    for value in listed:
        rule.check(f"Each of {name}", value)
    return listed.astype(np.float64)


class LogisticRegressionCV(CrossValidated, LogisticModel):
    """LogisticRegression with C and the L1 ratio chosen by cross-validation.

    The parameters and attributes are scikit-learn's with ``use_legacy_attributes=False``, and those
    that LogisticRegression adds. By default the choice is by log loss, while `score` gives the
    accuracy. A number for `Cs` makes a grid that follows the data's units, and that moves on while
    its best value is at an end. ``rule="1se"`` takes the smallest C within a standard error of it.
    """

    _rules: ClassVar = SHARED_RULES | {
        "Cs": rules.integer(1) | rules.ARRAY,
        "l1_ratios": rules.ARRAY | rules.one_of(None, "warn"),
        "cv": rules.SPLITS,
        "penalty": rules.one_of("l2", "l1", "elasticnet", *UNSPECIFIED),
        "scoring": rules.one_of(*DEFAULT_SCORING)
        | rules.CALLABLE
        | rules.Rule("a scorer's name", lambda value: value in get_scorer_names()),
        "refit": rules.BOOLEAN,
        "use_legacy_attributes": rules.Rule("False", lambda value: value in (False, "warn")),
        "rule": RULE,
    }

    def __init__(
        self,
        *,
        Cs: int | ArrayLike = 10,
        l1_ratios: Sequence[float] | None = (0.0,),
        fit_intercept: bool = True,
        cv: Splitter = None,
        dual: bool = False,
        penalty: str = "auto",
        scoring: Scoring = "auto",
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Seed = None,
        use_legacy_attributes: bool = False,
        rule: str = "best",
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.rule = rule
        self.standardize = standardize
        self.penalty_factor = penalty_factor

    @with_one_blas_thread
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Cross-validate, then fit to all rows. `groups` goes to the splitter."""
        rules.check_parameters(self, self._rules)
        design: Design
        if is_spread_out(X):
            rows = lazy_classification(self, X, y, sample_weight, True, groups=groups)
            design, classes = rows.weighted, rows.classes
            data = measure(design, len(classes), self.fit_intercept)
            folds = lazy_folds(self, rows, groups)
        else:
            design, classes = self._design(X, y, sample_weight)
            data = measure(design, len(classes), self.fit_intercept)
            folds = folds_in_memory(self, design.gather(), classes, sample_weight, groups)
        settings, ratios = self._settings(), self._ratios()
        if isinstance(self.Cs, (int, np.integer)):
            grid = default_grid(data, settings, ratios, int(self.Cs))
            grid, paths = cross_validate(folds, settings, ratios, grid, may_move=True)
            Cs = 1 / grid
        else:
            Cs = _numbers(self.Cs, "Cs", rules.number(0, ends="(]"))
            order = Cs.argsort()
            _, paths = cross_validate(folds, settings, ratios, 1 / Cs[order], may_move=False)
            paths = paths.take(order.argsort())
        self.classes_, self.Cs_, self.l1_ratios_ = classes, Cs, np.array(ratios)
        self.scores_, self.n_iter_ = paths.scores, paths.iterations.astype(np.int32)
        self.coefs_paths_ = paths.models[..., : design.n_columns + self.fit_intercept].copy()
        start = self._choose(paths)
        result = fit_glm(data, settings, 1 / self.C_, self.l1_ratio_, start)
        self._set_model(result.model if self.refit else start)
        self._record_verdict(result, self.C_ if np.inf > self.C_ else 1.0)
        if self.converged_ and not paths.converged.all():
            warnings.warn(
                "Some folds' fits did not converge, so C may be badly chosen. Raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The score that `scoring` names, and by default the accuracy."""
        if self.scoring in DEFAULT_SCORING:
            return super().score(X, y, sample_weight)
        scorer = scorer_for(self.scoring, self.classes_, is_fold=False)
        if not is_spread_out(X):
            return scorer(self, X, y, sample_weight)
        scores, y, sample_weight = outputs_beside(self.decision_function, X, y, sample_weight)
        return score_outputs(scorer, self.classes_, scores.reshape(len(y), -1), y, sample_weight)

    def _ratios(self) -> list[float]:
        if self.penalty in ("l1", "l2"):
            return [float(self.penalty == "l1")]
        if self.l1_ratios is None or isinstance(self.l1_ratios, str):
            if self.penalty == "elasticnet":
                raise InputError("l1_ratios must be given when penalty is 'elasticnet'.")
            return [0.0]
        return _numbers(self.l1_ratios, "l1_ratios", rules.FRACTION).tolist()

    def _choose(self, paths: Paths) -> np.ndarray:
        """Sets `C_` and `l1_ratio_`, and returns the mean of the folds' models there."""
        n_folds = len(paths.scores)
        losses = -paths.scores.reshape(n_folds, -1)
        loss, error = mean_and_error(losses.T)
        if np.isnan(loss).all():
            raise InputError(
                f"scoring gave NaN in fold {np.isnan(losses).any(axis=1).argmax() + 1}, so no C "
                "can be chosen. Does cv leave a class out of its test rows?"
            )
        Cs = np.tile(self.Cs_, len(self.l1_ratios_))
        ratios = np.repeat(self.l1_ratios_, len(self.Cs_))
        if self.refit or self.rule != "best":
            places = np.full(n_folds, choose(1 / Cs, loss, error, self.rule))
            self.C_, self.l1_ratio_ = float(Cs[places[0]]), float(ratios[places[0]])
        else:
            places = np.nanargmin(losses, axis=1)
            self.C_, self.l1_ratio_ = float(Cs[places].mean()), float(ratios[places].mean())
        models = paths.models.reshape(n_folds, len(Cs), *paths.models.shape[3:])
        return models[np.arange(n_folds), places].mean(axis=0)
