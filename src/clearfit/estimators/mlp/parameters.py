"""The parameters of the MLP estimators, and what they mean for training."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from clearfit.augment import Augmenter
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
from clearfit.estimators.types import Seed
from clearfit.maths.activations import ACTIVATIONS
from clearfit.maths.optimisers import Adam, Momentum
from clearfit.maths.schedules import Constant, Cosine, InverseScaling, Schedule
from clearfit.network.trainer import Hyperparameters

_BELOW_ONE = number(0, 1)
AUTO_BATCH = 200
_STOCHASTIC_ONLY = ("dropout", "weight_decay", "averaging", "augment", "warm_up")
# Adam squares the penalty's gradient, which overflows float32 not far beyond this strength.
_STRONGEST_PENALTY = 1e15


def hidden_sizes(sizes: object) -> tuple[int, ...]:
    return cast(tuple[int, ...], tuple(sizes) if np.iterable(sizes) else (sizes,))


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
        "'float32', 'float64' or 'bfloat16'",
        lambda value: value in ("float32", "float64", "bfloat16", np.float32, np.float64),
    ),
}


@dataclass(eq=False, repr=False, kw_only=True)
class MLPParameters(BaseEstimator):
    """The keyword parameters that both MLP estimators take."""

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Seed = None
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
    augment: Augmenter | None = None
    standardize: bool = True
    dtype: DTypeLike = "float32"


def refuse_clashes(mlp: MLPParameters) -> None:
    if mlp.solver == "lbfgs":
        asked = [name for name in _STOCHASTIC_ONLY if getattr(mlp, name)]
        asked += ["learning_rate='cosine'"] * (mlp.learning_rate == "cosine")
        if asked:
            raise InputError(f"{asked[0]} needs solver='adam' or 'sgd', not 'lbfgs'.")
    if mlp.warm_up and mlp.learning_rate != "cosine":
        raise InputError("warm_up needs learning_rate='cosine'.")


def refuse_weightless(mlp: MLPParameters, batch_weight: float) -> None:
    if mlp.alpha > _STRONGEST_PENALTY * batch_weight:
        raise InputError(
            f"A batch has a total sample_weight of {batch_weight:.3g}, so the penalty "
            f"alpha={mlp.alpha:g} would drown the loss. Scale the weights up, or lower alpha."
        )


def training_dtype(mlp: MLPParameters) -> np.dtype:
    # A line search compares losses that float32 cannot tell apart.
    if mlp.solver == "lbfgs":
        return np.dtype(np.float64)
    return np.dtype(np.float32 if _is_bfloat16(mlp) else mlp.dtype)


def _is_bfloat16(mlp: MLPParameters) -> bool:
    return isinstance(mlp.dtype, str) and mlp.dtype == "bfloat16"


def batch_size(mlp: MLPParameters) -> int:
    return AUTO_BATCH if mlp.batch_size == "auto" else int(mlp.batch_size)


def hyperparameters(mlp: MLPParameters, batches: int, schedule_start: int) -> Hyperparameters:
    """For epochs of this many batches."""
    schedule: Schedule = Constant(mlp.learning_rate_init)
    if mlp.learning_rate == "cosine":
        length = mlp.max_iter * batches
        schedule = Cosine(mlp.learning_rate_init, length, mlp.warm_up * length)
    elif mlp.learning_rate == "invscaling" and mlp.solver == "sgd":
        schedule = InverseScaling(mlp.learning_rate_init, mlp.power_t)
    return Hyperparameters(
        Adam(mlp.beta_1, mlp.beta_2, mlp.epsilon)
        if mlp.solver == "adam"
        else Momentum(mlp.momentum, float(mlp.nesterovs_momentum)),
        schedule,
        batch_size(mlp),
        mlp.shuffle,
        alpha=mlp.alpha,
        l1=mlp.l1,
        weight_decay=mlp.weight_decay,
        dropout=mlp.dropout,
        averaging=mlp.averaging,
        schedule_start=schedule_start,
        bfloat16=_is_bfloat16(mlp),
    )
