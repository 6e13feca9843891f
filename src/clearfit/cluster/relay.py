"""Trains a network on blocks by passing its trainer from block to block.

Only weights and moments travel, and the updates are those of one machine with enough memory.
"""

import dask
import numpy as np
from numpy.typing import NDArray

from clearfit.cluster.blocks import Blocks, Call, compute
from clearfit.network.data import Data
from clearfit.network.engine import batch_count
from clearfit.network.gradient import FullBatch
from clearfit.network.model import Model
from clearfit.network.trainer import Epochs, Hyperparameters, Trainer, TrainerState

# A trainer on its way, and the weight, loss and rate of each block that it has visited.
_Baton = tuple[TrainerState, list[tuple[float, float, float]]]


class MixedRows:
    """Rows for a network, in blocks of `Data` that are each a fair sample of them all."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks, self._sizes = blocks, blocks.map(_count)
        self.count = sum(self._sizes)

    def batches(self, batch_size: int) -> int:
        """How many updates an epoch makes."""
        return sum(batch_count(size, batch_size) for size in self._sizes)

    def split(self, share: float) -> tuple["MixedRows", Data]:
        """Hold out this share of the rows, and bring those to this process."""
        parts = self._blocks.map(_part, share, True)
        X, y, weight = map(np.concatenate, zip(*(part[:3] for part in parts), strict=True))
        return MixedRows(self._blocks.then(_part, share, False)), Data(X, y, weight)

    def train(self, trainer: Trainer, hyper: Hyperparameters, epochs: int) -> Epochs:
        """`Trainer.run` on these rows."""
        visits = [
            block for block, size in zip(self._blocks.delayed(), self._sizes, strict=True) if size
        ]
        baton = dask.delayed(Call(_first_baton, trainer.state()))()
        for block in visits * epochs:
            baton = dask.delayed(Call(_visit, hyper, block is visits[-1]))(baton, block)
        ((trained, records),) = compute(baton)
        trainer.restore(trained)
        weight, loss, rate = np.reshape(records, (epochs, -1, 3)).transpose(2, 0, 1)
        return Epochs(np.average(loss, axis=1, weights=weight), rate[:, -1])

    def full_batch(self, model: Model) -> "_BlockBatch":
        return _BlockBatch(self._blocks, model)


class _BlockBatch:
    """`FullBatch`, summed over blocks."""

    def __init__(self, blocks: Blocks, model: Model) -> None:
        self._blocks, self._model = blocks, model
        self.total_weight = blocks.sum(_weight)

    def loss_and_gradient(self) -> tuple[float, NDArray]:
        loss, *layers = self._blocks.sum(_loss_and_gradient, self._model)
        gradient = np.zeros_like(self._model.parameters)
        self._model.pack(layers, gradient)
        return loss / self.total_weight, gradient / self.total_weight


def _count(block: Data) -> int:
    return len(block.y)


def _weight(block: Data) -> float:
    return len(block.y) if block.weight is None else block.weight.sum()


def _part(block: Data, share: float, held_out: bool) -> Data:
    edge = round(share * len(block.y))
    return block.take(slice(edge) if held_out else slice(edge, None))


def _first_baton(state: TrainerState) -> _Baton:
    return state, []


def _visit(baton: _Baton, block: Data, hyper: Hyperparameters, is_last: bool) -> _Baton:
    trainer, size = Trainer.from_state(baton[0]), len(block.y)
    even = -(-size // batch_count(size, hyper.batch_size))
    loss, rate = trainer.run(block, hyper._replace(batch_size=even))
    # The trainer took this block for an epoch.
    trainer.epochs -= not is_last
    return trainer.state(), [*baton[1], (_weight(block), loss[0], rate[0])]


def _loss_and_gradient(block: Data, model: Model) -> tuple[float | NDArray, ...]:
    """Both times the block's weight. The gradient goes by layer: its padding depends on the CPU."""
    if not len(block.y):
        return (0.0,) * len(model.architecture.sizes)
    loss, gradient = FullBatch(model, block).loss_and_gradient()
    return loss * _weight(block), *model.unpack(gradient * _weight(block))
