"""The parameters of the MLP estimators, and what they mean for training."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from clearfit.errors import InputError
from clearfit.estimators.parameters import (
    BOOLEAN,
    CALLABLE,
    FRACTION,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    Rule,
    integer,
    number,
    one_of,
)
from clearfit.maths.activations import ACTIVATIONS
from clearfit.maths.optimisers import Adam, Momentum
from clearfit.maths.schedules import Constant, Cosine, InverseScaling, Schedule
from clearfit.network.trainer import Hyperparameters

_BELOW_ONE = number(0, 1)
AUTO_BATCH = 200
_STOCHASTIC_ONLY = ("dropout", "weight_decay", "averaging", "augment", "warm_up")


def hidden_sizes(sizes: Any) -> tuple[Any, ...]:
    return tuple(sizes) if np.iterable(sizes) else (sizes,)


RULES = {
    "hidden_layer_sizes": Rule(
        "a sequence of integers of at least 1",
        lambda sizes: all(map(integer(1).allows, hidden_sizes(sizes))),
    ),
    "activation": one_of("logistic", *(name for name in ACTIVATIONS if name != "step")),
    "solver": one_of("adam", "sgd", "lbfgs"),
    "alpha": NON_NEGATIVE,
    "batch_size": one_of("auto") | integer(1),
    "learning_rate": one_of("constant", "invscaling", "adaptive", "cosine"),
    "learning_rate_init": POSITIVE,
    "power_t": NON_NEGATIVE,
    "max_iter": integer(1),
    "shuffle": BOOLEAN,
    "random_state": RANDOM_STATE,
    "tol": NON_NEGATIVE,
    "verbose": VERBOSE,
    "warm_start": BOOLEAN,
    "momentum": FRACTION,
    "nesterovs_momentum": BOOLEAN,
    "early_stopping": BOOLEAN,
    "validation_fraction": _BELOW_ONE,
    "beta_1": _BELOW_ONE,
    "beta_2": _BELOW_ONE,
    "epsilon": POSITIVE,
    "n_iter_no_change": integer(1) | Rule("infinity", lambda value: value == math.inf),
    "max_fun": integer(1),
    "dropout": _BELOW_ONE,
    "weight_decay": NON_NEGATIVE,
    "l1": NON_NEGATIVE,
    "init": one_of("glorot", "he", "zero", "zeros") | POSITIVE,
    "warm_up": _BELOW_ONE,
    "averaging": _BELOW_ONE,
    "augment": NONE | CALLABLE,
    "standardize": BOOLEAN,
    "dtype": Rule(
        "'float32' or 'float64'",
        lambda value: value in ("float32", "float64", np.float32, np.float64),
    ),
}


@dataclass(eq=False, repr=False, kw_only=True)
class MLPParameters(BaseEstimator):
    """The keyword parameters that both MLP estimators take."""

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: Any = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float = 0.0
    weight_decay: float = 0.0
    l1: float = 0.0
    init: str | float = "glorot"
    warm_up: float = 0.0
    averaging: float = 0.0
    augment: Callable[..., Any] | None = None
    standardize: bool = True
    dtype: Any = "float32"

    def _refuse_clashes(self) -> None:
        if self.solver == "lbfgs":
            asked = [name for name in _STOCHASTIC_ONLY if getattr(self, name)]
            asked += ["learning_rate='cosine'"] * (self.learning_rate == "cosine")
            if asked:
                raise InputError(f"{asked[0]} needs solver='adam' or 'sgd', not 'lbfgs'.")
        if self.warm_up and self.learning_rate != "cosine":
            raise InputError("warm_up needs learning_rate='cosine'.")

    def _training_dtype(self) -> np.dtype:
        # A line search compares losses that float32 cannot tell apart.
        return np.dtype(np.float64 if self.solver == "lbfgs" else self.dtype)

    def _batch_size(self) -> int:
        return AUTO_BATCH if self.batch_size == "auto" else int(self.batch_size)

    def _settings(self, rows: int, updates: int, epochs: int) -> Hyperparameters:
        batch_size = min(self._batch_size(), rows)
        return Hyperparameters(
            Adam(self.beta_1, self.beta_2, self.epsilon)
            if self.solver == "adam"
            else Momentum(self.momentum, float(self.nesterovs_momentum)),
            self._schedule(-(-rows // batch_size)),
            batch_size,
            self.shuffle,
            alpha=self.alpha,
            l1=self.l1,
            weight_decay=self.weight_decay,
            dropout=self.dropout,
            averaging=self.averaging,
            schedule_start=updates - epochs * -(-rows // batch_size),
        )

    def _schedule(self, updates_per_epoch: int) -> Schedule:
        if self.learning_rate == "cosine":
            length = self.max_iter * updates_per_epoch
            return Cosine(self.learning_rate_init, length, self.warm_up * length)
        if self.learning_rate == "invscaling" and self.solver == "sgd":
            return InverseScaling(self.learning_rate_init, self.power_t)
        return Constant(self.learning_rate_init)
