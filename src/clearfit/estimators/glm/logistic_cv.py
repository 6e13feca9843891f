"""LogisticRegressionCV."""

import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.glm.logistic import (
    SHARED_RULES,
    UNSPECIFIED,
    LogisticModel,
    LogisticRegression,
)
from clearfit.estimators.lazy import (
    Classified,
    is_spread_out,
    lazy_classification,
    with_known_shapes,
)
from clearfit.estimators.linear.squares_base import RULE, CrossValidated, check_splits
from clearfit.estimators.validation import check_sample_weight
from clearfit.kernels.linear.log_loss import log_loss_sums
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.design import Design, LocalDesign, Rows
from clearfit.solvers.glm.fit import fit_logistic
from clearfit.solvers.glm.problem import measure
from clearfit.solvers.glm.selection import (
    Fold,
    Paths,
    Score,
    default_grid,
    follow_the_best,
    run_paths,
)
from clearfit.solvers.search import choose, mean_and_error
from clearfit.solvers.squares.folds import positions

# "warn" is scikit-learn's own default, which `get_params` hands on.
_DEFAULT_SCORING = ("auto", "warn")
_BY_LOG_LOSS = (*_DEFAULT_SCORING, "neg_log_loss")


def _negative_log_loss(test: Design, coef: np.ndarray, intercept: np.ndarray) -> float:
    weight, loss = test.sum_over_rows(log_loss_sums, coef, intercept)[0][:2]
    return -loss / weight


def _numbers(values: Any, name: str, rule: rules.Rule) -> np.ndarray:
    if np.ndim(values) != 1 or len(values) == 0:
        raise InputError(f"{name} must be a list of one or more numbers; got {values!r}.")
    for value in values:
        rule.check(f"Each of {name}", value)
    return np.array(values, np.float64)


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
        "scoring": rules.one_of(None, *_DEFAULT_SCORING)
        | rules.CALLABLE
        | rules.Rule("a scorer's name", lambda value: value in get_scorer_names()),
        "refit": rules.BOOLEAN,
        "use_legacy_attributes": rules.Rule("False", lambda value: value in (False, "warn")),
        "rule": RULE,
    }

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = (0.0,),
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "auto",
        scoring: Any = "auto",
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: Any = False,
        rule: str = "best",
        standardize: bool = False,
        penalty_factor: Any = None,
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
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Cross-validate, then fit to all rows. `groups` goes to the splitter."""
        rules.check_parameters(self, self._rules)
        lazy = lazy_classification(self, X, y, sample_weight, True) if is_spread_out(X) else None
        design, classes = (
            (lazy.weighted, lazy.classes) if lazy else self._design(X, y, sample_weight)
        )
        data, settings = measure(design, len(classes), self.fit_intercept), self._settings()
        ratios = self._ratios()
        folds = (
            self._lazy_folds(lazy, groups)
            if lazy
            else self._folds(design, classes, sample_weight, groups)
        )
        if isinstance(self.Cs, (int, np.integer)):
            grid = default_grid(data, settings, ratios, int(self.Cs))
            paths = run_paths(folds, settings, ratios, grid)
            grid, paths = follow_the_best(folds, settings, ratios, grid, paths)
        else:
            grid = _numbers(self.Cs, "Cs", rules.number(0, ends="(]"))
            order = grid.argsort()
            paths = run_paths(folds, settings, ratios, grid[order]).take(order.argsort())
        self.classes_, self.Cs_, self.l1_ratios_ = classes, grid, np.array(ratios)
        self.scores_, self.n_iter_ = paths.scores, paths.iterations.astype(np.int32)
        self.coefs_paths_ = paths.models[..., : design.n_columns + self.fit_intercept].copy()
        model = self._choose(paths)
        start = (model[:, :-1].copy(), model[:, -1].copy())
        result = fit_logistic(data, settings, self.C_, self.l1_ratio_, start)
        self._record(result)
        if not self.refit:
            self.coef_, self.intercept_ = start
        if self.converged_ and not paths.converged[:, :, grid < np.inf].all():
            warnings.warn(
                "Some folds' fits did not converge, so C may be badly chosen. Raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score that `scoring` names, and by default the accuracy."""
        if self.scoring is None or self.scoring in _DEFAULT_SCORING:
            return super().score(X, y, sample_weight)
        return self._apply_scorer(self, *with_known_shapes(X, y, sample_weight))

    def _apply_scorer(self, model: Any, X: Any, y: Any, weight: Any) -> float:
        weighted = {} if weight is None else {"sample_weight": weight}
        return get_scorer(self.scoring or "accuracy")(model, X, y, **weighted)

    def _ratios(self) -> list[float]:
        if self.penalty in ("l1", "l2"):
            return [float(self.penalty == "l1")]
        if self.l1_ratios is None or isinstance(self.l1_ratios, str):
            if self.penalty == "elasticnet":
                raise InputError("l1_ratios must be given when penalty is 'elasticnet'.")
            return [0.0]
        return _numbers(self.l1_ratios, "l1_ratios", rules.FRACTION).tolist()

    def _folds(
        self, design: Design, classes: np.ndarray, sample_weight: Any, groups: Any
    ) -> list[Fold]:
        X, codes, weight, _ = design.gather()
        # Class weights shape the fit; the scores count rows by their own weights alone.
        plain = Rows(X, codes, check_sample_weight(sample_weight, len(codes)))
        cv = self.cv
        if groups is None and (cv is None or isinstance(cv, (int, np.integer))):
            cv = check_cv(cv, codes, classifier=True)
        folds = []
        for train, test in check_splits(cv, design, X, classes[codes], groups):
            # Giving the test rows no weight saves a copy of the training rows.
            times = np.bincount(positions(train), minlength=len(codes)).astype(np.float64)
            training = LocalDesign(X, codes, times if weight is None else times * weight)
            score = partial(self._scorer, plain, positions(test), classes)
            folds.append(Fold(measure(training, len(classes), self.fit_intercept), score))
        return folds

    def _lazy_folds(self, rows: Classified, groups: Any) -> list[Fold]:
        from clearfit.estimators.glm.logistic_lazy import lazy_folds, score_by_outputs

        def scorer(test: Design) -> Score:
            if self.scoring in _BY_LOG_LOSS:
                return partial(_negative_log_loss, test)
            return score_by_outputs(
                test, partial(self._scorer, test=slice(None), classes=rows.classes)
            )

        return [
            Fold(measure(train, len(rows.classes), self.fit_intercept), partial(scorer, test))
            for train, test in lazy_folds(rows, self.cv, groups)
        ]

    def _scorer(self, rows: Rows, test: np.ndarray | slice, classes: np.ndarray) -> Score:
        X, codes, weight, _ = rows.take(test)
        if weight is not None and not weight.any():
            raise InputError("Every sample_weight in the test rows of a fold is zero.")
        if self.scoring in _BY_LOG_LOSS:
            return partial(_negative_log_loss, LocalDesign(X, codes, weight))
        model = LogisticRegression()
        model.classes_, model.n_features_in_ = classes, X.shape[1]

        def score(coef: np.ndarray, intercept: np.ndarray) -> float:
            model.coef_, model.intercept_ = coef, intercept
            return self._apply_scorer(model, X, classes[codes], weight)

        return score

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
