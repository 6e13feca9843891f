"""What the estimators trained by stochastic gradient descent share."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.linear.classifier import LinearClassifier, SparsifiableModel
from clearfit.estimators.linear.squares_base import PENALTY_RULES
from clearfit.estimators.validation import (
    check_features,
    check_labels,
    check_penalty_factor,
    check_sample_weight,
    class_weights,
    in_memory,
)
from clearfit.maths.finite import require_finite
from clearfit.maths.penalties import Penalty
from clearfit.solvers.online.epochs import generator_of
from clearfit.solvers.online.learner import Task
from clearfit.solvers.online.stall import has_stalled
from clearfit.solvers.online.steps import Options, Plan
from clearfit.solvers.online.training import Training, Validation

SHARED_RULES = PENALTY_RULES | {
    "penalty": rules.one_of("l2", "l1", "elasticnet", "none", None),
    "alpha": rules.NON_NEGATIVE,
    "l1_ratio": rules.FRACTION | rules.NONE,
    "max_iter": rules.integer(1),
    "tol": rules.NONE | rules.NON_NEGATIVE,
    "shuffle": rules.BOOLEAN,
    "verbose": rules.VERBOSE,
    "random_state": rules.RANDOM_STATE,
    "eta0": rules.POSITIVE,
    "early_stopping": rules.BOOLEAN,
    "validation_fraction": rules.number(0, 1, "()"),
    "n_iter_no_change": rules.integer(1),
    "warm_start": rules.BOOLEAN,
}
# `partial_fit` keeps the history of this many calls, so that a stream's model stays small.
_LONGEST_HISTORY = 10_000


def check_start(coef: Any, intercept: Any, outputs: int, width: int, free: bool) -> np.ndarray:
    """The models to start from, (outputs, columns + 1). The intercept must be `free` to be set."""
    models = np.zeros((outputs, width + 1))
    for name, given, part in (
        ("coef_init", coef, models[:, :-1]),
        ("intercept_init", intercept, models[:, -1]),
    ):
        if given is not None:
            values = np.asarray(given, np.float64)
            if values.squeeze().shape != part.squeeze().shape:
                raise InputError(
                    f"{name} has shape {values.shape}, but the data need {part.squeeze().shape}. "
                    "A warm start needs the same columns and classes as before."
                )
            part[...] = values.reshape(part.shape)
            require_finite(part, name)
    if not free and models[:, -1].any():
        raise InputError("intercept_init must be 0 when fit_intercept is False.")
    return models


class StochasticModel(SparsifiableModel):
    """`_stream` holds what `partial_fit` needs to go on, besides the coefficients."""

    _until_perfect: ClassVar = False
    _updates: int
    converged_: bool
    history_: dict[str, np.ndarray]
    t_: float

    def _options(self) -> Options:
        rules.check_parameters(self, self._rules)
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise InputError("l1_ratio must be given when penalty is 'elasticnet'.")
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise InputError("alpha must be above 0, since learning_rate='optimal' divides by it.")
        needed = "hinge" if isinstance(self, LinearClassifier) else "epsilon_insensitive"
        if self.learning_rate in ("pa1", "pa2") and self.loss != needed:
            raise InputError(f"learning_rate={self.learning_rate!r} needs loss={needed!r}.")
        alpha = 0.0 if self.penalty in (None, "none") else float(self.alpha)
        ratio = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty, 0.0)
        factor = self.penalty_factor
        return Options(
            self.loss,
            self.epsilon,
            Penalty(alpha * ratio, alpha * (1 - ratio)),
            None if factor is None else check_penalty_factor(factor, self.n_features_in_),
            self.standardize,
            self.fit_intercept,
            self.learning_rate,
            self.eta0,
            self.alpha,
            self.power_t,
            int(self.average),
            self.max_iter,
            self.tol,
            self.n_iter_no_change,
        )

    def _tasks(self, y: np.ndarray, weight: Any) -> list[Task]:
        return [Task(y, weight)]

    def _plan(self, X: Any, y: np.ndarray, sample_weight: Any, seen: Any) -> tuple[Plan, list]:
        weight = check_sample_weight(sample_weight, len(y))
        target = np.zeros((len(y), 0)) if isinstance(self, LinearClassifier) else y
        plan = Plan(self._options(), X, target, weight, seen)
        return plan, self._tasks(y, plan.weight)

    def _start(self, plan: Plan, outputs: int, coef: Any, intercept: Any) -> np.ndarray:
        models = check_start(coef, intercept, outputs, self.n_features_in_, self.fit_intercept)
        if coef is None and intercept is None and self.fit_intercept:
            models[:, -1] = plan.target_mean
        return models

    def _rng(self, done: float) -> np.random.Generator | None:
        return generator_of(self.random_state, int(done)) if self.shuffle else None

    def _fit(self, X: Any, y: np.ndarray, sample_weight: Any, coef: Any, intercept: Any) -> Self:
        plan, tasks = self._plan(X, y, sample_weight, None)
        if self.warm_start and hasattr(self, "coef_"):
            coef = self._dense_coef() if coef is None else coef
            intercept = self.intercept_ * self.fit_intercept if intercept is None else intercept
        models = self._start(plan, len(tasks), coef, intercept)
        split = self._split(y, plan.weight) if self.early_stopping else None
        training = Training(plan, X, tasks, models, 0 * models, 0.0, self._rng(0), split)
        training.run(self._until_perfect)
        training.check_stable()
        self._record(training, None)
        remedy = "Raise max_iter."
        if self._until_perfect:
            remedy = "It still makes mistakes: the classes may not be linearly separable."
        elif self.converged_ and self.learning_rate == "auto" and not split:
            self.converged_ = not has_stalled(training, X)
            exact = "LogisticRegression" if isinstance(self, LinearClassifier) else "Ridge"
            remedy = (
                "It stalled well above the optimum, as happens when columns are nearly collinear. "
                f"Use {exact}, or drop or decorrelate such columns."
            )
        if not self.converged_ and self.tol is not None:
            warnings.warn(
                f"{type(self).__name__} did not converge in {self.n_iter_} epochs. {remedy}",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _partial_fit(self, X: Any, y: np.ndarray, sample_weight: Any) -> Self:
        if self.early_stopping:
            raise InputError("early_stopping should be False with partial_fit.")
        stream = getattr(self, "_stream", None)
        plan, tasks = self._plan(X, y, sample_weight, stream and stream["seen"])
        if stream and stream["averaging"]:
            models, pasts = stream["averaging"]
        else:
            start = (self._dense_coef(), self.intercept_) if stream else (None, None)
            models = self._start(plan, len(tasks), *start)
            pasts = 0 * models
        done = self.t_ - 1 if stream else 0.0
        training = Training(plan, X, tasks, models, pasts, done, self._rng(done))
        updates = training.epoch(training.outputs, None)
        training.check_stable(_zero_loss(training, stream))
        self._record(training, stream)
        self.converged_ = self._until_perfect and not any(updates)
        return self

    def _split(self, y: np.ndarray, weight: Any) -> Validation:
        kind = StratifiedShuffleSplit if isinstance(self, LinearClassifier) else ShuffleSplit
        splitter = kind(1, test_size=self.validation_fraction, random_state=self.random_state)
        try:
            split = Validation(*map(np.sort, next(splitter.split(y, y))))
        except ValueError as error:
            raise InputError(f"validation_fraction does not suit these rows. {error}") from error
        if weight is not None and not weight[split.test].any():
            raise InputError("Every sample_weight of the validation rows is zero.")
        return split

    def _record(self, training: Training, stream: Any) -> None:
        outputs, average = training.outputs, training.options.average
        models = np.array([output.learner.model() for output in outputs])
        averaging = None
        if average:
            pasts = np.array([output.learner.past() for output in outputs])
            averaging = [models, pasts]
            # An output that stopped early has averaged fewer steps.
            late = max(output.steps for output in outputs) - np.array([[o.steps] for o in outputs])
            counts = training.done - late - average + 1
            if stream and stream["average"] != average:
                raise InputError("average cannot change between calls of partial_fit.")
            models = np.where(counts > 0, pasts / np.maximum(counts, 1), models)
        history = {name: np.array(values) for name, values in training.history.items()}
        self.n_iter_, self.t_ = len(history["loss"]), training.done + 1
        self._updates = sum(output.updates for output in outputs) + (self._updates if stream else 0)
        if stream:
            earlier = self.history_
            history = {
                n: np.append(earlier[n][1 - _LONGEST_HISTORY :], history[n]) for n in history
            }
        self._stream = {
            "seen": training.plan.seen,
            "average": average,
            "averaging": averaging,
            "zero_loss": _zero_loss(training, stream),
        }
        coef = models[:, :-1].copy()
        self.coef_ = coef if isinstance(self, LinearClassifier) else coef[0]
        self.intercept_, self.history_ = models[:, -1].copy(), history
        self.converged_ = all(output.converged for output in outputs)


def _zero_loss(training: Training, stream: Any) -> float:
    """The most that a batch so far has lost, per row, by predicting zero."""
    now = max(output.zero_loss / (output.weight or 1.0) for output in training.outputs)
    return max(now, stream["zero_loss"]) if stream else now


class StochasticClassifier(LinearClassifier, StochasticModel):
    """With three or more classes, each is learnt against the rest."""

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Train for up to `max_iter` epochs, from `coef_init` and `intercept_init` if given."""
        X, y, sample_weight = in_memory(type(self).__name__, X=X, y=y, sample_weight=sample_weight)
        X = check_features(self, X, reset=True, finite=False)
        if not self.warm_start:
            # Should this fit fail, the old coefficients must not be left beside its classes.
            for stale in ("coef_", "_stream"):
                self.__dict__.pop(stale, None)
        self.classes_, codes = check_labels(self, y, X.shape[0])
        return self._fit(X, codes, sample_weight, coef_init, intercept_init)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch on these rows, going on from earlier calls. The first must list all classes."""
        first = not hasattr(self, "_stream")
        if first and (classes is None or len(np.unique(classes)) < 2):
            raise InputError("classes must list two or more at the first call of partial_fit.")
        if not (first or classes is None or np.array_equal(np.unique(classes), self.classes_)):
            raise InputError(f"classes must be the same as at the first call: {self.classes_}.")
        if isinstance(self.class_weight, str):
            raise InputError(
                "class_weight='balanced' needs all the rows at once. Give partial_fit a dict."
            )
        X, y, sample_weight = in_memory(type(self).__name__, X=X, y=y, sample_weight=sample_weight)
        X = check_features(self, X, reset=first, finite=False)
        known = classes if first else self.classes_
        self.classes_, codes = check_labels(self, y, X.shape[0], known)
        return self._partial_fit(X, codes, sample_weight)

    def _tasks(self, y: np.ndarray, weight: Any) -> list[Task]:
        count = len(self.classes_)
        labels = [1] if count == 2 else range(count)
        if self.class_weight is None:
            return [Task(y, weight, label) for label in labels]
        shares = class_weights(self.class_weight, self.classes_, np.bincount(y, weight, count))
        rest = shares[0] if count == 2 else 1.0
        return [Task(y, weight, label, np.array([rest, shares[label]])) for label in labels]
