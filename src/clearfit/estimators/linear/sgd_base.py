"""What the estimators trained by stochastic gradient descent share."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.linear.classifier import LinearClassifier, SparsifiableModel
from clearfit.estimators.linear.squares_base import PENALTY_RULES
from clearfit.estimators.types import MatrixLike
from clearfit.estimators.validation import (
    check_features,
    check_labels,
    check_penalty_factor,
    check_sample_weight,
    class_weights,
    in_memory,
    weigh_classes,
)
from clearfit.maths.finite import require_finite
from clearfit.maths.penalties import Penalty
from clearfit.solvers.design import Matrix
from clearfit.solvers.online.epochs import generator_of
from clearfit.solvers.online.iterate import Task
from clearfit.solvers.online.stall import has_stalled
from clearfit.solvers.online.steps import RowsSeen, SGDOptions, StepPlan
from clearfit.solvers.online.training import SGDTraining, Validation
from clearfit.solvers.stored_columns import StoredColumns, spread_out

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


def _given(name: str, given: ArrayLike | None, *shape: int) -> np.ndarray | None:
    if given is None:
        return None
    values, needed = np.asarray(given, np.float64), tuple(size for size in shape if size != 1)
    if values.squeeze().shape != needed:
        raise InputError(
            f"{name} has shape {values.shape}, but the data need {needed}. "
            "A warm start needs the same columns and classes as before."
        )
    require_finite(values.reshape(shape), name)
    return values.reshape(shape)


def check_start(
    coef: ArrayLike | None, intercept: ArrayLike | None, outputs: int, width: int, free: bool
) -> np.ndarray:
    """The models to start from, (outputs, columns + 1). The intercept must be `free` to be set."""
    models = np.zeros((outputs, width + 1))
    for name, given, part in (
        ("coef_init", coef, models[:, :-1]),
        ("intercept_init", intercept, models[:, -1]),
    ):
        if given is not None:
            part[...] = _given(name, given, *part.shape)
    if not free and models[:, -1].any():
        raise InputError("intercept_init must be 0 when fit_intercept is False.")
    return models


@dataclass(frozen=True)
class OnlineState:
    """What `partial_fit` needs to go on, besides the coefficients.

    With averaging, `models` are the latest iterates and `pasts` the sums of those averaged so far.
    `zero_loss` is the most that a batch has lost, per row, by predicting zero. The arrays cover
    only `columns`, unless that is None.
    """

    seen: RowsSeen | None = None
    average: int = 0
    models: np.ndarray | None = None
    pasts: np.ndarray | None = None
    zero_loss: float = 0.0
    columns: np.ndarray | None = None

    def covering(self, stored: StoredColumns) -> "OnlineState":
        """The same state on the kept columns, which include its own."""
        if self.columns is None:
            return self
        places, width = stored.places(self.columns), stored.X.shape[1]
        models, pasts = (
            None if values is None else spread_out(values, np.append(places, width), width + 1)
            for values in (self.models, self.pasts)
        )
        seen = self.seen and self.seen.spread_out(places, width)
        return replace(self, seen=seen, models=models, pasts=pasts, columns=stored.kept)


class StochasticModel(SparsifiableModel):
    _until_perfect: ClassVar = False
    training_state_: OnlineState
    converged_: bool
    history_: dict[str, np.ndarray]
    t_: float

    def _options(self, stored: StoredColumns) -> SGDOptions:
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
        return SGDOptions(
            self.loss,
            self.epsilon,
            Penalty(alpha * ratio, alpha * (1 - ratio)),
            None if factor is None else stored.narrowed(check_penalty_factor(factor, stored.width)),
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

    def _n_outputs(self) -> int:
        return 1

    def _weights(self, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray | None:
        return weight

    def _tasks(self, y: np.ndarray, weight: np.ndarray | None) -> list[Task]:
        return [Task(y, weight)]

    def _stored(
        self, X: Matrix, coef: ArrayLike | None, state: OnlineState | None = None
    ) -> tuple[StoredColumns, np.ndarray | None]:
        """The columns with entries, a coefficient or a past, and the coefficients of those."""
        start = _given("coef_init", coef, self._n_outputs(), self.n_features_in_)

        def needed() -> Iterator[np.ndarray | slice]:
            if start is not None:
                yield from start != 0
            if state:
                yield slice(None) if state.columns is None else state.columns

        stored = StoredColumns(X, needed())
        return stored, None if start is None else stored.narrowed(start)

    def _plan(
        self,
        stored: StoredColumns,
        y: np.ndarray,
        sample_weight: ArrayLike | None,
        seen: RowsSeen | None,
    ) -> tuple[StepPlan, list[Task]]:
        weight = self._weights(y, check_sample_weight(sample_weight, len(y)))
        target = np.zeros((len(y), 0)) if isinstance(self, LinearClassifier) else y
        plan = StepPlan(self._options(stored), stored.X, target, weight, seen)
        return plan, self._tasks(y, plan.weight)

    def _start(
        self, plan: StepPlan, coef: np.ndarray | None, intercept: ArrayLike | None
    ) -> np.ndarray:
        shape = self._n_outputs(), plan.X.shape[1]
        models = check_start(coef, intercept, *shape, self.fit_intercept)
        if coef is None and intercept is None and self.fit_intercept:
            models[:, -1] = plan.target_mean
        return models

    def _rng(self, done: float) -> np.random.Generator | None:
        return generator_of(self.random_state, int(done)) if self.shuffle else None

    def _fit(
        self,
        X: Matrix,
        y: np.ndarray,
        sample_weight: ArrayLike | None,
        coef: ArrayLike | None,
        intercept: ArrayLike | None,
    ) -> Self:
        if self.warm_start and hasattr(self, "coef_"):
            coef = self._dense_coef() if coef is None else coef
            intercept = self.intercept_ * self.fit_intercept if intercept is None else intercept
        stored, coef = self._stored(X, coef)
        plan, tasks = self._plan(stored, y, sample_weight, None)
        X, models = stored.X, self._start(plan, coef, intercept)
        split = self._split(y, plan.weight) if self.early_stopping else None
        training = SGDTraining(plan, X, tasks, models, None, 0.0, self._rng(0), split)
        training.run(self._until_perfect)
        training.check_stable()
        fitted = self._record(training, stored, None)
        remedy = "Raise max_iter."
        if self._until_perfect:
            remedy = "It still makes mistakes: the classes may not be linearly separable."
        elif self.converged_ and not split and self._minimises():
            self.converged_ = not has_stalled(training, X, fitted)
            exact = "LogisticRegression" if isinstance(self, LinearClassifier) else "Ridge"
            remedy = (
                "It stalled well above the optimum, as happens when columns are nearly collinear "
                f"or a named learning_rate does not suit them. Use {exact}, or another rate."
            )
        if not self.converged_ and self.tol is not None:
            warnings.warn(
                f"{type(self).__name__} did not converge in {self.n_iter_} epochs. {remedy}",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _minimises(self) -> bool:
        """Whether the steps aim for the objective's optimum. The perceptron's is w = 0."""
        return self.loss != "perceptron" and self.learning_rate not in ("pa1", "pa2")

    def _partial_fit(self, X: Matrix, y: np.ndarray, sample_weight: ArrayLike | None) -> Self:
        if self.early_stopping:
            raise InputError("early_stopping should be False with partial_fit.")
        state, done = None, 0.0
        if hasattr(self, "t_"):
            done = self.t_ - 1
            state = getattr(self, "training_state_", None) or OnlineState()
            if state.average != int(self.average):
                raise InputError(
                    "partial_fit must go on with the same average, and training_state_."
                )
        stored, coef = self._stored(X, self._dense_coef() if state else None, state)
        state = state and state.covering(stored)
        plan, tasks = self._plan(stored, y, sample_weight, state.seen if state else None)
        models, pasts = self._start(plan, coef, self.intercept_ if state else None), None
        if state and state.average:
            pasts = np.empty_like(models)
            # Copying into these checks the shapes, which the kernels trust.
            models[:], pasts[:] = state.models, state.pasts
        training = SGDTraining(plan, stored.X, tasks, models, pasts, done, self._rng(done))
        updates = training.epoch(training.outputs, None)
        training.check_stable(_zero_loss(training, state))
        self._record(training, stored, state)
        self.converged_ = self._until_perfect and not any(updates)
        return self

    def _split(self, y: np.ndarray, weight: np.ndarray | None) -> Validation:
        kind = StratifiedShuffleSplit if isinstance(self, LinearClassifier) else ShuffleSplit
        splitter = kind(1, test_size=self.validation_fraction, random_state=self.random_state)
        try:
            split = Validation(*map(np.sort, next(splitter.split(y, y))))
        except ValueError as error:
            raise InputError(f"validation_fraction does not suit these rows. {error}") from error
        if weight is not None and not weight[split.test].any():
            raise InputError("Every sample_weight of the validation rows is zero.")
        return split

    def _record(
        self, training: SGDTraining, stored: StoredColumns, earlier: OnlineState | None
    ) -> np.ndarray:
        """Sets the attributes, and gives the models on the kept columns."""
        outputs, average = training.outputs, training.options.average
        models = np.array([output.iterate.model() for output in outputs])
        latest = pasts = None
        if average:
            latest, pasts = models, np.array([output.iterate.past() for output in outputs])
            # An output that stopped early has averaged fewer steps.
            late = max(output.steps for output in outputs) - np.array([[o.steps] for o in outputs])
            counts = training.done - late - average + 1
            models = np.where(counts > 0, pasts / np.maximum(counts, 1), models)
        history = {name: np.array(values) for name, values in training.history.items()}
        self.n_iter_, self.t_ = len(history["loss"]), training.done + 1
        if self._until_perfect:
            updates = sum(output.updates for output in outputs)
            self.mistakes_: int = updates + (self.mistakes_ if earlier else 0)
        if earlier:
            kept = slice(1 - _LONGEST_HISTORY, None)
            history = {
                name: np.append(self.history_[name][kept], history[name]) for name in history
            }
        zero_loss = _zero_loss(training, earlier)
        self.training_state_ = OnlineState(
            training.plan.seen, average, latest, pasts, zero_loss, stored.kept
        )
        coef = stored.widened(models[:, :-1].copy())
        self.coef_ = coef if isinstance(self, LinearClassifier) else coef[0]
        self.intercept_, self.history_ = models[:, -1].copy(), history
        self.converged_ = all(output.converged for output in outputs)
        return models


def _zero_loss(training: SGDTraining, earlier: OnlineState | None) -> float:
    now = max(output.zero_loss / (output.weight or 1.0) for output in training.outputs)
    return max(now, earlier.zero_loss if earlier else 0.0)


class StochasticClassifier(LinearClassifier, StochasticModel):
    """With three or more classes, each is learnt against the rest."""

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for up to `max_iter` epochs, from `coef_init` and `intercept_init` if given."""
        X, y, sample_weight = in_memory(type(self).__name__, X=X, y=y, sample_weight=sample_weight)
        X = check_features(self, X, reset=True, finite=False)
        if not self.warm_start:
            # Should this fit fail, the old coefficients must not be left beside its classes.
            for stale in ("coef_", "t_", "training_state_"):
                self.__dict__.pop(stale, None)
        self.classes_, codes = check_labels(self, y, X.shape[0])
        return self._fit(X, codes, sample_weight, coef_init, intercept_init)

    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """One epoch on these rows, going on from earlier calls. The first must list all classes."""
        first = not hasattr(self, "t_")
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

    def _n_outputs(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _weights(self, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray | None:
        """Two classes' weights are their rows'. With more, each output has its own."""
        if len(self.classes_) > 2:
            return weight
        weight = weigh_classes(self.class_weight, self.classes_, y, weight)
        if weight is not None and not weight.any():
            raise InputError("class_weight gives every row a weight of zero.")
        return weight

    def _tasks(self, y: np.ndarray, weight: np.ndarray | None) -> list[Task]:
        count = len(self.classes_)
        if count == 2 or self.class_weight is None:
            return [Task(y, weight, label) for label in range(count == 2, count)]
        shares = class_weights(self.class_weight, self.classes_, np.bincount(y, weight, count))
        return [Task(y, weight, label, np.array([1.0, shares[label]])) for label in range(count)]
