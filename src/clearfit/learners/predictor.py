"""The one record that turns encoded rows into raw scores: linear part, networks and crosses."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from clearfit.errors import InputError
from clearfit.learners.crosses import Crosses
from clearfit.learners.inputs import InputMap
from clearfit.network.layers import Layers
from clearfit.tables.encode.blocks import Blocks
from clearfit.tables.encode.keys import remembered

if TYPE_CHECKING:
    from clearfit.network.ensemble import Ensemble

# Rows go through the networks in parts of this many inputs, which stay in the cache.
_PART_CELLS = 1 << 18


@dataclass(eq=False)
class Predictor:
    """scores = intercept + X·coef + Σₖ shares[k]·networks[k](inputs(X)) + crosses(X).

    They are then held between `lowest` and `highest`. Only a model with networks has `crosses`.

    `coef` is (features, scores). A linear model has no more than that and its `intercept`, and
    needs no compiler. `limits`, of shape (2, dense features), holds those features in a range for
    the linear part. A network reads as many of the inputs as it has, from the first, and gives its
    last layer's sums. The first network stands for all in reports, and `history` is the training
    of its kind on a fold, or else the solver's.

    `means` and `input_means` are those of the features and of the networks' inputs in training:
    the point from which contributions are measured. None stands for zeros. `converged` is false
    if a solver that was to reach the linear part's optimum stopped short of it.
    """

    coef: np.ndarray
    intercept: np.ndarray
    history: dict[str, np.ndarray] = field(default_factory=dict)
    networks: list[Layers] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)
    inputs: InputMap | None = None
    limits: np.ndarray | None = None
    lowest: float = -np.inf
    highest: float = np.inf
    means: np.ndarray | None = None
    input_means: np.ndarray | None = None
    converged: bool = True
    crosses: Crosses | None = None

    def __post_init__(self) -> None:
        inputs = self.inputs.width if self.inputs else -1
        fits = (n.sizes[0] <= inputs and n.sizes[-1] == len(self.intercept) for n in self.networks)
        if self.coef.shape[1:] != self.intercept.shape or len(self.shares) != len(self.networks):
            raise InputError("The parts of the predictor do not match.")
        if not all(fits):
            raise InputError("The predictor's networks do not match its inputs and scores.")
        if self.crosses and self.crosses.effects.shape[1:] != self.intercept.shape:
            raise InputError("The predictor's crossed features do not match its scores.")

    @property
    def size(self) -> int:
        """The number of fitted parameters, without the coefficients that are 0."""
        linear = int(np.count_nonzero(self.coef)) + self.intercept.size
        linear += self.crosses.effects.size if self.crosses else 0
        return linear + sum(network.parameter_count for network in self.networks)

    def scores(self, blocks: Blocks) -> np.ndarray:
        """(rows, scores), in float64."""
        scores = self.limited(blocks).dot(self.coef) + self.intercept
        if self.inputs and self.networks:
            inputs, ensemble = self.inputs, _ensemble(self)

            def add_others(own: np.ndarray, rows: Blocks) -> None:
                own += ensemble.scores(inputs.apply(rows))
                if self.crosses:
                    self.crosses.add_to(own[:, None], rows)

            step = max(256, _PART_CELLS // max(1, inputs.width))
            if len(blocks) <= step:
                add_others(scores, blocks)
            else:
                from clearfit.kernels.threads import map_parts

                parts = [slice(at, at + step) for at in range(0, len(blocks), step)]
                map_parts(lambda part: add_others(scores[part], blocks.take(part)), parts)
        return np.minimum(np.maximum(scores, self.lowest, out=scores), self.highest, out=scores)

    def limited(self, blocks: Blocks) -> Blocks:
        """What the linear part sees."""
        if self.limits is None:
            return blocks
        dense = np.minimum(np.maximum(blocks.dense, self.limits[0]), self.limits[1])
        return Blocks(dense, blocks.index, blocks.sizes, blocks.sparse)

    def fed(self, blocks: Blocks) -> Blocks:
        """What the first network sees."""
        assert self.inputs is not None
        return read_by(self.networks[0], self.inputs.apply(blocks))


@remembered
def _ensemble(predictor: Predictor) -> "Ensemble":
    from clearfit.network.ensemble import Ensemble

    return Ensemble(predictor.networks, predictor.shares)


def read_by(network: Layers, inputs: Blocks) -> Blocks:
    dense = inputs.dense[:, : network.sizes[0]]
    groups = slice(None if network.lookups else 0)
    return Blocks(dense, inputs.index[:, groups], inputs.sizes[groups])


def limits_of(blocks: Blocks) -> np.ndarray:
    """The dense features' range. Without it, a linear part follows an odd row as far as it goes."""
    return np.array([blocks.dense.min(axis=0), blocks.dense.max(axis=0)], np.float64)
