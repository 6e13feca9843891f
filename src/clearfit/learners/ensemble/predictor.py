"""The fitted table recipe: a map from encoded rows to inputs, and a weighted mean of networks."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from clearfit.errors import InputError
from clearfit.kernels.threads import map_parts
from clearfit.learners.predictors import class_probabilities

if TYPE_CHECKING:
    from clearfit.network.model import Model

SOFT_LIMIT = 3.0
# Beyond this the soft clip is flat to float32's precision, and a square is still finite.
HARD_LIMIT = 1e6
# Rows are mapped in blocks of this many inputs, which stay in the cache.
_BLOCK_CELLS = 1 << 18


@dataclass
class NetworkInputs:
    """What the networks are fed: every column softly clipped, and then the ramps.

    With z = (x − centre)·scale, a column gives z/√(1 + (z/3)²). Ramp k gives
    (z[source[k]] − start[k])·slope[k], held between 0 and 1. A column's ramps span its quantile
    bins, so a network's first layer can bend it at each bin's edge.
    """

    centre: np.ndarray
    scale: np.ndarray
    source: np.ndarray
    start: np.ndarray
    slope: np.ndarray

    def __post_init__(self) -> None:
        # The kernel trusts these, and they may come from a file.
        columns, ramps = (len(self.centre),), (len(self.source),)
        shapes = [
            np.shape(part)
            for part in (self.centre, self.scale, self.source, self.start, self.slope)
        ]
        is_inside = np.isin(self.source, range(len(self.centre))).all()
        if shapes != [columns] * 2 + [ramps] * 3 or not is_inside:
            raise ValueError("The ramps do not match the columns.")

    @property
    def width(self) -> int:
        return len(self.centre) + len(self.source)

    def blocks(self, rows: int) -> list[slice]:
        step = max(256, _BLOCK_CELLS // self.width)
        return [slice(start, start + step) for start in range(0, rows, step)]

    def without_ramps(self) -> "NetworkInputs":
        return replace(self, source=self.source[:0], start=self.start[:0], slope=self.slope[:0])

    def transform(self, X: np.ndarray) -> np.ndarray:
        from clearfit.kernels.network.ramps import fill_inputs

        with np.errstate(over="ignore"):
            X = np.require(X, np.float32, ["C", "W"])
        if X.shape[1:] != self.centre.shape:
            raise InputError(f"The networks take {len(self.centre)} columns, not {X.shape[1]}.")
        centre, scale, start, slope = (
            np.array(part, np.float32) for part in (self.centre, self.scale, self.start, self.slope)
        )
        inputs = np.empty((len(X), self.width), np.float32)
        ramps, scratch = (np.array(self.source, np.intp), start, slope), np.empty_like(centre)
        fill_inputs(X, (centre, scale), (SOFT_LIMIT, HARD_LIMIT), ramps, scratch, inputs)
        return inputs


@dataclass
class Member:
    """One network. It reads the first `len(weights[0])` inputs.

    `weights` are inputs × outputs, and `activation` is that of the hidden layers. `output` is what
    followed the last sums in training: "identity", "sigmoid" or "softmax".
    """

    weights: list[np.ndarray]
    biases: list[np.ndarray]
    activation: str
    output: str
    share: float = 1.0
    history_: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def model_(self) -> "Model":
        sizes = [len(self.weights[0]), *map(len, self.biases)]
        model = blank_model(sizes, self.activation, self.output)
        return model.set_weights(self.weights, self.biases)

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """The last layer's sums."""
        return self.model_.predict(inputs[:, : len(self.weights[0])], activation="identity")


def blank_model(sizes: list[int], activation: str, output: str) -> "Model":
    # A linear model is loaded and used without the compiler, which takes long to import.
    from clearfit.network.layout import Architecture
    from clearfit.network.model import Model

    activations = (*[activation] * (len(sizes) - 2), output)
    loss = "squared_error" if output == "identity" else "log_loss"
    return Model(Architecture(tuple(sizes), activations, loss))


@dataclass
class NetworkPredictor:
    """The networks' scores, each times its share, added up. `class_count` is 0 for regression.

    A classifier's sum goes through the softmax. A regression's is multiplied by `target_scale`,
    moved by `target_centre`, and held between `lowest` and `highest`.
    """

    inputs: NetworkInputs
    networks: list[Member]
    class_count: int
    target_centre: float = 0.0
    target_scale: float = 1.0
    lowest: float = -np.inf
    highest: float = np.inf

    @property
    def classes_(self) -> np.ndarray:
        if not self.class_count:
            raise AttributeError("A regression has no classes_.")
        return np.arange(self.class_count)

    def outputs(self, X: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(X), len(self.networks[0].biases[-1])))

        def add_scores(block: slice) -> None:
            inputs = self.inputs.transform(X[block])
            for network in self.networks:
                scores[block] += network.share * network.scores(inputs)

        map_parts(add_scores, self.inputs.blocks(len(X)))
        if self.class_count:
            return class_probabilities(scores)
        values = scores[:, 0] * self.target_scale + self.target_centre
        return values.clip(self.lowest, self.highest)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.outputs(X).argmax(axis=1) if self.class_count else self.outputs(X)

    predict_proba = outputs

    def network_inputs(self, X: np.ndarray) -> np.ndarray:
        """What the first network is fed."""
        return self.inputs.transform(X)[:, : len(self.networks[0].weights[0])]

    def network_targets(self, y: np.ndarray) -> np.ndarray:
        """What the networks learn: class indices as they are, and numbers standardised."""
        return y if self.class_count else (y - self.target_centre) / self.target_scale
