"""An estimator in clearfit's own terms. This is the only place that asks what kind it is.

It may be clearfit's or scikit-learn's, and lie inside searches, pipelines and calibration.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import linear_model, neural_network
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

import clearfit
from clearfit.diagnosis.records import Name
from clearfit.diagnosis.sampling import Data
from clearfit.diagnosis.study import Penalty, Stopping, Traits
from clearfit.errors import InputError
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets
from clearfit.maths.activations import canonical_name
from clearfit.maths.finite import require_finite
from clearfit.network.layers import Layers


class Kind(NamedTuple):
    """What an estimator's parameters do not say. `name` is that of clearfit's class."""

    name: str = ""
    untuned: str = ""  # for a class that tunes its penalty, the one that takes it as given
    on_sum: bool = False
    l1_share: float | None = None
    logistic: bool = False
    stochastic: bool = False
    power: float = 0.0


# In scikit-learn some of these inherit from others, which therefore come later.
_KINDS = (
    Kind("LinearRegression"),
    Kind("RidgeCV", "Ridge", on_sum=True),
    Kind("Ridge", on_sum=True),
    Kind("LassoCV", "Lasso", l1_share=1.0),
    Kind("ElasticNetCV", "ElasticNet"),
    Kind("MultiTaskLasso", l1_share=1.0),
    Kind("Lasso", l1_share=1.0),
    Kind("ElasticNet"),
    Kind("LogisticRegressionCV", "LogisticRegression", on_sum=True, logistic=True),
    Kind("LogisticRegression", on_sum=True, logistic=True),
    Kind("PoissonRegressor", power=1.0),
    Kind("GammaRegressor", power=2.0),
    Kind("TweedieRegressor"),
    Kind("Perceptron", stochastic=True),
    Kind("SGDClassifier", stochastic=True),
    Kind("SGDRegressor", stochastic=True),
    Kind("LMSRegressor", stochastic=True),
    Kind("MLPClassifier"),
    Kind("MLPRegressor"),
)


@dataclass(frozen=True)
class _Tweedie(Objective):
    """The deviance of any power."""

    variance_power: float = 1.5

    @property
    def power(self) -> float:
        return self.variance_power


class _ErrorRate(Objective):
    """For a classifier that gives no probabilities."""

    error_name = "error rate"

    def row_losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return (outputs.argmax(axis=1) != y).astype(np.float64)


class _SeveralTargets(Objective):
    """The mean of the squared errors of several targets, or of the chances of several labels."""

    def outputs(
        self,
        scores: np.ndarray,
        exposure: np.ndarray | None = None,
        offset: np.ndarray | None = None,
    ) -> np.ndarray:
        return scores

    def row_losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.mean((y - outputs) ** 2, axis=1)

    def totals(self, targets: Targets) -> np.ndarray:
        return np.append(targets.relative_weights @ targets.y, len(targets))

    def baseline(self, totals: np.ndarray) -> np.ndarray:
        return totals[:-1] / totals[-1]


class Adapted:
    """`model` as the user gave it, the `estimator` at its heart, and what surrounds that.

    `preparation` holds the steps before the estimator. Of a calibrated ensemble, the first member
    stands for all. Predictions always come from the whole `model`.
    """

    def __init__(self, model: BaseEstimator, target_count: int = 1) -> None:
        self.model, self.target_count = model, target_count
        self.calibration: CalibratedClassifierCV | None = None
        steps = []
        while True:
            if hasattr(model, "best_estimator_"):
                model = model.best_estimator_
            elif isinstance(model, FrozenEstimator):
                model = model.estimator
            elif isinstance(model, Pipeline):
                steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
                model = model[-1]
            elif hasattr(model, "calibrated_classifiers_"):
                self.calibration, model = model, model.calibrated_classifiers_[0].estimator
            else:
                break
        self.estimator = model
        self.preparation = Pipeline([(str(i), x) for i, x in enumerate(steps)]) if steps else None

    @cached_property
    def settings(self) -> dict[str, Data]:
        """The estimator's parameters, with the values that tuning chose."""
        given = self.estimator.get_params(deep=False)
        chosen = {
            name: getattr(self.estimator, f"{name}_", None) for name in ("alpha", "C", "l1_ratio")
        }
        return given | {name: value for name, value in chosen.items() if value is not None}

    @cached_property
    def kind(self) -> Kind:
        libraries = clearfit, linear_model, neural_network
        for kind in _KINDS:
            if any(isinstance(self.estimator, getattr(each, kind.name, ())) for each in libraries):
                return kind
        return Kind()

    @property
    def is_ours(self) -> bool:
        return isinstance(self.estimator, getattr(clearfit, self.kind.name, ()))

    @property
    def is_network(self) -> bool:
        return hasattr(self.estimator, "coefs_")

    @property
    def name(self) -> str:
        """For titles and messages."""
        return type(self.estimator).__name__

    @cached_property
    def classes(self) -> list[object]:
        """Empty for a regression, and where a row may have several labels."""
        classes = getattr(self.model, "classes_", None)
        return [] if classes is None or self.target_count > 1 else np.asarray(classes).tolist()

    @cached_property
    def objective(self) -> Objective:
        if isinstance(own := getattr(self.model, "objective", None), Objective):
            return own
        if self.target_count > 1:
            return _SeveralTargets()
        if self.classes:
            kind = Objective if hasattr(self.model, "predict_proba") else _ErrorRate
            return kind("log_loss", len(self.classes))
        settings = self.settings if hasattr(self.estimator, "get_params") else {}
        power = settings.get("power", 1.0 if settings.get("loss") == "poisson" else self.kind.power)
        return _Tweedie("tweedie", variance_power=power) if power > 0 else Objective()

    def codes(self, y: Data) -> np.ndarray:
        """Targets for the objective: numbers, or positions in `classes` (-1 if absent)."""
        values = np.asarray(y)
        values = values.reshape(len(values), -1) if self.target_count > 1 else values.ravel()
        if self.classes:
            position = {label: index for index, label in enumerate(self.classes)}
            return np.array([position.get(label, -1) for label in values.tolist()])
        try:
            values = values.astype(np.float64)
        except ValueError as error:
            raise InputError(f"The target of a regression must be numbers: {error}.") from error
        require_finite(values, "y")
        return values

    @np.errstate(all="ignore")
    def outputs(self, X: Data, exposure: np.ndarray | None = None) -> np.ndarray:
        """Predictions or probabilities. Without those, the class that is picked gets 1."""
        if hasattr(self.model, "predict_proba") and (self.classes or self.target_count > 1):
            return np.asarray(self.model.predict_proba(X), np.float64)
        if self.classes:
            return np.eye(len(self.classes))[self.codes(self.model.predict(X))]
        values = np.asarray(self.model.predict(X), np.float64).reshape(X.shape[0], -1)
        if values.shape[1] != self.target_count:
            raise InputError(
                f"The model predicts {values.shape[1]} targets, not {self.target_count}."
            )
        return (
            values
            if self.target_count > 1
            else values[:, 0] * (1 if exposure is None else exposure)
        )

    def prepared(self, X: Data) -> Data:
        """The rows as the estimator gets them."""
        return X if self.preparation is None else self.preparation.transform(X)

    @cached_property
    def feature_names(self) -> list[Name] | None:
        """The names of what the estimator gets. None where the positions have to serve."""
        if self.preparation is None:
            names = getattr(self.estimator, "feature_names_in_", None)
            return None if names is None else list(names)
        try:
            names = [str(name) for name in self.preparation.get_feature_names_out()]
        except AttributeError:
            return None
        if hasattr(self.preparation, "feature_names_in_") or not hasattr(
            self.model, "n_features_in_"
        ):
            return list(names)
        # scikit-learn calls an array's columns x0, x1, …, wherever its steps have moved them.
        return [int(name[1:]) if re.fullmatch(r"x\d+", name) else name for name in names]

    @cached_property
    def coef(self) -> np.ndarray | None:
        coef = getattr(self.estimator, "coef_", None)
        return (
            None
            if coef is None
            else np.atleast_2d(coef.toarray() if sparse.issparse(coef) else coef)
        )

    @cached_property
    def penalty(self) -> Penalty:
        settings = self.settings
        if settings.get("penalty", "") in (None, "none"):
            return Penalty()
        name = "C" if "C" in settings else "alpha"
        value = float(np.mean(settings.get(name) or 0.0))
        share = {"l1": 1.0, "l2": 0.0}.get(settings.get("penalty", ""), settings.get("l1_ratio"))
        factor = settings.get("penalty_factor")
        return Penalty(
            name,
            1 / value if name == "C" else value,
            self.kind.l1_share or float(np.ravel(np.asarray(share))[0] or 0.0),
            self.kind.on_sum,
            1.0 if factor is None else np.asarray(factor),
        )

    @cached_property
    def history(self) -> dict[str, np.ndarray]:
        """The losses after each step, which are empty where the estimator keeps none."""
        curve = np.asarray(vars(self.estimator).get("loss_curve_") or [], np.float64)
        return getattr(self.estimator, "history_", {"loss": curve})

    @cached_property
    def stopping(self) -> Stopping:
        estimator, settings = self.estimator, self.settings
        losses, counts = np.asarray(self.history["loss"]), getattr(estimator, "n_iter_", None)
        steps = len(losses) if counts is None else int(np.max(counts))
        converged = getattr(estimator, "converged_", steps < (settings.get("max_iter") or np.inf))
        by_epochs = self.kind.stochastic or (self.is_network and settings["solver"] != "lbfgs")
        optimality = getattr(estimator, "optimality_", None)
        return Stopping(
            # With no tolerance, a fixed number of epochs is what the user asked for.
            not np.all(converged) and settings.get("tol", 0) is not None,
            steps,
            "epoch" if by_epochs else "iteration",
            losses,
            None if optimality is None else float(np.max(optimality)),
        )

    @property
    def traits(self) -> Traits:
        settings, kind, theirs = self.settings, self.kind, not self.is_ours
        by_gradient = self.is_network or (
            kind.stochastic and settings.get("learning_rate") != "auto"
        )
        solver = settings.get("solver")
        return Traits(
            self.coef,
            self.penalty,
            self.stopping,
            tuned=bool(kind.untuned) or (self.is_network and settings["early_stopping"]),
            stochastic=kind.stochastic,
            raw_steps=by_gradient,
            scale_free=bool(settings.get("standardize")),
            solver=solver if theirs and solver in ("lbfgs", "sag", "saga") else "",
            rank=getattr(self.estimator, "rank_", np.inf) if theirs else np.inf,
            # A penalty that a search chose is no accident, however weak.
            may_separate=kind.logistic and not kind.untuned,
            class_weighted=settings.get("class_weight") is not None and not self.calibration,
            interpreted=self.coef is not None,
        )

    def layers(self) -> Layers:
        """A network's layers, in the units in which it learns."""
        mlp = self.estimator
        if self.is_ours:
            return mlp.layers_
        names = [mlp.activation] * (len(mlp.coefs_) - 1) + [mlp.out_activation_]
        return Layers(list(mlp.coefs_), list(mlp.intercepts_), [canonical_name(x) for x in names])
