"""Train one network of the table recipe."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clearfit.maths.optimisers import Adam
from clearfit.maths.schedules import Cosine
from clearfit.network.data import Data
from clearfit.network.gradient import FullBatch
from clearfit.network.trainer import Settings, Trainer
from clearfit.workflow.recipe_predictor import Member, blank_model

_CHECKS = 16


class Plan(NamedTuple):
    hidden: tuple[int, ...] = (64, 64)
    epochs: int = 32
    batch: int = 128
    rate: float = 0.035
    decay: float = 0.15
    ramps: float = 0.0
    dropout: float = 0.0
    init: float = 2.4
    beta: float = 0.95
    l1: float = 0.0


def train_member(
    plan: Plan,
    fit: Data,
    validation: Data,
    scaling: tuple[np.ndarray, np.ndarray],
    class_count: int,
    seed: int,
    tick: Callable[[float], None],
) -> Member:
    output = {0: "identity", 2: "sigmoid"}.get(class_count, "softmax")
    sizes = [fit.X.shape[1], *plan.hidden, class_count if output == "softmax" else 1]
    model = blank_model(sizes, output).initialise(plan.init, np.random.default_rng(seed))
    model.set_scaling(*scaling)
    batch = max(1, min(plan.batch, len(fit.y) // 8))
    steps = plan.epochs * -(-len(fit.y) // batch)
    settings = Settings(
        Adam(0.9, plan.beta, 1e-8),
        Cosine(plan.rate, steps, 0.05 * steps),
        batch,
        weight_decay=plan.decay,
        dropout=plan.dropout,
        l1=plan.l1,
        averaging=1 - min(1.0, 20 / steps),
    )
    trainer, averaged = Trainer(model, seed), model.with_parameters(model.parameters)
    check = FullBatch(averaged, validation)
    losses, checked, best = [], np.full(plan.epochs, np.nan), (np.inf, model.parameters)
    for epochs in np.array_split(np.arange(plan.epochs), min(_CHECKS, plan.epochs)):
        losses.append(trainer.run(fit, settings, len(epochs)).loss)
        averaged.parameters[:] = parameters = trainer.averaged_parameters()
        checked[epochs[-1]] = loss = check.loss()
        if loss < best[0]:
            best = loss, parameters
        tick(len(epochs) / plan.epochs)
    averaged.parameters[:] = best[1]
    coefs, intercepts = (
        [a.copy() for a in arrays] for arrays in (averaged.weights, averaged.biases)
    )
    coefs[0] *= scaling[1][:, None]
    intercepts[0] -= scaling[0] @ coefs[0]
    history = {"loss": np.concatenate(losses), "validation_loss": checked}
    return Member(coefs, intercepts, output, history_=history)
