"""Trains networks on blocks by passing each trainer from block to block.

Only weights and moments travel, and the updates are those of one machine with enough memory.
Several networks go side by side, each starting at another block.
"""

import copy
from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
from numpy.typing import NDArray

from clearfit.cluster.blocks import Blocks, Call, compute
from clearfit.network.data import Data
from clearfit.network.engine import batch_count
from clearfit.network.gradient import FullBatch
from clearfit.network.model import Model
from clearfit.network.trainer import Epochs, Hyperparameters, Trainer


class MixedRows:
    """Rows for a network, in blocks of `Data` that are each a fair sample of them all.

    A block may also be a function that gives its `Data`, whose `sizes` are then given. It is
    called at each visit, so that no block waits in memory for its turn.
    """

    def __init__(self, blocks: Blocks, sizes: Sequence[int] | None = None) -> None:
        self._blocks = blocks
        self._sizes = blocks.map(_count) if sizes is None else sizes
        self.count = sum(self._sizes)

    def split(self, share: float) -> tuple["MixedRows", Data]:
        """Hold out this share of the rows, and bring those to this process."""
        parts = self._blocks.map(_part, share, True)
        X, y, weight = map(np.concatenate, zip(*(part[:3] for part in parts), strict=True))
        return MixedRows(self._blocks.then(_part, share, False)), Data(X, y, weight)

    def train(self, trainer: Trainer, settings: Hyperparameters, epochs: int) -> Epochs:
        """`Trainer.run` on these rows."""
        return self.train_all([trainer], settings, epochs)[0]

    def train_all(
        self, trainers: Sequence[Trainer], settings: Hyperparameters, epochs: int
    ) -> list[Epochs]:
        visits = [pair for pair in zip(self._blocks.delayed(), self._sizes, strict=True) if pair[1]]
        chains = []
        for number, trainer in enumerate(trainers):
            start = number * len(visits) // len(trainers)
            baton = dask.delayed(Call(_first_baton, trainer))()
            for _ in range(epochs):
                done = 0
                for block, size in visits[start:] + visits[:start]:
                    baton = dask.delayed(Call(_visit, settings, done, self.count))(baton, block)
                    done += size
            chains.append(baton)
        results = []
        for trainer, (trained, records) in zip(trainers, compute(*chains), strict=True):
            trainer.__setstate__(trained.__getstate__())
            weight, loss, rate = np.reshape(records, (epochs, -1, 3)).transpose(2, 0, 1)
            results.append(Epochs(np.average(loss, axis=1, weights=weight), rate[:, -1]))
        return results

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


def _first_baton(trainer: Trainer) -> tuple[Trainer, list[Any]]:
    return trainer, []


def _visit(
    baton: Any, block: Any, settings: Hyperparameters, done: int, count: int
) -> tuple[Trainer, list[Any]]:
    block = block() if callable(block) else block
    # A copy, since Dask may run a task again after losing a worker.
    trainer, size = copy.deepcopy(baton[0]), len(block.y)
    loss, rate = trainer.run(
        block, settings._replace(batch_size=-(-size // batch_count(size, settings.batch_size)))
    )
    trainer.release_rows()
    trainer.epochs -= done + size < count
    return trainer, [*baton[1], (_weight(block), loss[0], rate[0])]


def _loss_and_gradient(block: Data, model: Model) -> tuple[Any, ...]:
    """Both times the block's weight. The gradient goes by layer: its padding depends on the CPU."""
    if not len(block.y):
        return (0.0,) * len(model.architecture.sizes)
    loss, gradient = FullBatch(model, block).loss_and_gradient()
    return loss * _weight(block), *model.unpack(gradient * _weight(block))
