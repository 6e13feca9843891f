"""The record of a training run, from which its stopping is decided."""

import math
from dataclasses import dataclass, field

from numpy.typing import NDArray

from clearfit.network.model import Model


@dataclass
class Progress:
    """Everything besides the trainer that a run needs in order to resume."""

    curves: dict[str, list[float]] = field(default_factory=lambda: {"loss": []})
    best_loss: float = math.inf  # of the loss that is watched: training or validation
    best_model: Model | None = None  # kept only under early stopping
    best_epoch: int = 0
    stalls: int = 0
    rate_cuts: int = 0
    schedule_start: int = 0

    def record(self, **values: list[float]) -> None:
        """Add some epochs. A curve that is not measured in all epochs has NaN in the others."""
        done = len(self.curves["loss"])
        for name in values.keys() - self.curves.keys():
            self.curves[name] = [math.nan] * done
        for name, curve in self.curves.items():
            curve += values.get(name) or [math.nan] * len(values["loss"])

    def watch(self, loss: float, tolerance: float) -> bool:
        """Count an epoch that fails to beat the best by `tolerance`. Returns whether it is best."""
        self.stalls = 0 if loss <= self.best_loss - tolerance else self.stalls + 1
        is_best = loss < self.best_loss
        if is_best:
            self.best_loss = loss
        return is_best

    def keep_best(self, model: Model, parameters: NDArray) -> None:
        self.best_model = model.with_parameters(parameters)
        self.best_epoch = len(self.curves["loss"])
