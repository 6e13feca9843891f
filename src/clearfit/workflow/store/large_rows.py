"""All the training rows of a table on disk, for the final fit."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from clearfit.cluster.blocks import Blocks
from clearfit.cluster.design import BlockDesign
from clearfit.cluster.relay import MixedRows
from clearfit.learners.ensemble.predictor import NetworkPredictor
from clearfit.learners.linear.samples import Sample, condensed
from clearfit.learners.predictors import TargetScale, Trained
from clearfit.maths.optimisers import Adam
from clearfit.maths.schedules import Cosine
from clearfit.network.data import Data
from clearfit.network.trainer import Settings, Trainer
from clearfit.solvers import design
from clearfit.tables import Encoder, class_indices
from clearfit.tables.columns.target import GAP
from clearfit.tables.encode.moments import encoded_moments
from clearfit.tables.encode.summary import Summary, merge, summarise
from clearfit.workflow.job import Progress, Rows, Scored
from clearfit.workflow.store.large_split import RowSplit
from clearfit.workflow.store.spill import load_block

if TYPE_CHECKING:
    from clearfit.workflow.table_model import TableModel

_ENCODED_CELLS = 8_000_000
_MOST_OUTPUTS = 1_000_000
# A network's block takes rows from this many evenly spaced parts of the file.
_PLACES_PER_BLOCK = 32
_NETWORKS, _BATCH, _RATE = 2, 256, 0.002
# Passes over a large table are repeated until about this many rows have been seen.
_ROWS_TO_SEE, _MOST_EPOCHS = 10_000_000, 8


@dataclass(frozen=True)
class Reader:
    """Picks the training rows out of a block, with their targets on the scale that is learned."""

    target: str
    classes: list[Any] | None
    scale: TargetScale
    split: RowSplit

    def __call__(self, path: Path, part: int = 0, parts: int = 1) -> Rows:
        rows, keys = self.labelled(path, part, parts)
        is_learned = keys <= self.split.cut
        rows = rows.take(is_learned if self.classes is None else is_learned & (rows.y >= 0))
        return replace(rows, y=self.scale.forward(rows.y))

    def labelled(self, path: Path, part: int, parts: int) -> tuple[Rows, np.ndarray]:
        """The rows that have a target, and their keys in the split. An unseen class is -1."""
        table, numbers = load_block(path)
        piece = slice(*(math.ceil(table.rows * edge / parts) for edge in (part, part + 1)))
        table, numbers = table.take(piece), numbers[piece]
        column = table[self.target]
        y = column.values if self.classes is None else class_indices(column, self.classes)
        index = np.flatnonzero(~np.isnan(y) if self.classes is None else y != GAP)
        y = y[index] if self.classes is None else np.maximum(y[index], -1)
        return Rows(table, index, y), self.split.keys(table, numbers)[index]


class LargeRows:
    """Each method is one or more passes over the blocks, made by Dask."""

    def __init__(self, paths: list[Path], reader: Reader, columns: list[str]) -> None:
        self._paths, self._reader, self._columns = paths, reader, columns
        self._blocks = Blocks.listing(paths).then(reader)

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        return self._blocks.sum(_summarise, self._columns, combine=merge)

    @property
    def count(self) -> int:
        summary = next(iter(self.summaries.values()))
        return summary.count + summary.gaps

    @cached_property
    def target_total(self) -> np.ndarray:
        in_own_units = replace(self._reader, scale=TargetScale())
        blocks = Blocks.listing(self._paths).then(in_own_units)
        return blocks.sum(Rows.target_total, self._reader.classes, combine=add)

    def scored(self, model: "TableModel", test_share: float | None = None) -> Scored:
        """The model on the test rows, or without their share, on the training rows.

        Of very many rows, a random part is taken.
        """
        is_test = test_share is not None
        count = self.count * (1 if test_share is None else test_share / (1 - test_share))
        parts = math.ceil(count * model.baseline.size / _MOST_OUTPUTS)
        split, pieces = self._reader.split, []
        for path in self._paths:
            rows, keys = self._reader.labelled(path, 0, parts)
            chosen = (keys > split.cut) == is_test
            outputs = model.outputs(rows.table, rows.index[chosen])
            pieces.append((rows.y[chosen], outputs, keys[chosen]))
        y, outputs, keys = map(np.concatenate, zip(*pieces, strict=True))
        return Scored(y, outputs, split.clusters(keys) if is_test else None)

    def sample(self, encoder: Encoder, least_squares: bool) -> Sample:
        """What a linear model is fitted to: the rows' moments, or a design over them."""
        if least_squares:
            return condensed(self._blocks.then(_moments, encoder).sum(_itself, combine=add))
        parts = self._parts_per_block(encoder.width)
        pieces = Blocks.listing(
            [(path, part, parts) for path in self._paths for part in range(parts)]
        )
        rows = BlockDesign(pieces.then(_encode, self._reader, encoder), self.count, encoder.width)
        # The design holds the targets; this y only has their length.
        return Sample(rows.kept_if_room(), np.broadcast_to(0, self.count), self.count)

    def train_further(
        self, trained: Trained, encoder: Encoder, seed: int, progress: Progress
    ) -> None:
        """The leading networks, trained on the sample, go on side by side over all the rows."""
        predictor = cast(NetworkPredictor, trained.predictor)
        ranked = sorted(predictor.networks, key=lambda network: -network.share)
        widest = len(ranked[0].weights[0])
        networks = [network for network in ranked if len(network.weights[0]) == widest][:_NETWORKS]
        feeder = replace(predictor, networks=networks[:1])
        mixes = self._mixes(max(widest, encoder.width))
        sizes = Blocks.listing(mixes).map(_count, self._reader)
        loaders = [partial(_network_rows, mix, self._reader, encoder, feeder) for mix in mixes]
        rows = MixedRows(Blocks.listing(loaders), sizes)
        epochs = min(_MOST_EPOCHS, -(-_ROWS_TO_SEE // self.count))
        steps = epochs * -(-self.count // _BATCH)
        settings = Settings(Adam(0.9, 0.95), Cosine(_RATE, steps, 0.05 * steps), _BATCH)
        trainers = [Trainer(network.model_, seed + at) for at, network in enumerate(networks)]
        for epoch in range(epochs):
            progress("Training on all the rows", epoch / epochs)
            rows.train_all(trainers, settings, 1)
        predictor.networks = [
            replace(
                network,
                weights=[weights.copy() for weights in trainer.model.weights],
                biases=[biases.copy() for biases in trainer.model.biases],
                share=1 / len(networks),
            )
            for network, trainer in zip(networks, trainers, strict=True)
        ]
        trained.choice.description = f"the mean of {len(networks)} networks trained on all rows"
        trained.choice.settings = {"epochs on all rows": epochs}

    def _parts_per_block(self, width: int) -> int:
        return -(-self.count * width // (len(self._paths) * _ENCODED_CELLS))

    def _mixes(self, width: int) -> list[list[tuple[Path, int, int]]]:
        """Every row once, in sets that are each drawn from all over the file."""
        stride = -(-len(self._paths) // _PLACES_PER_BLOCK)
        groups = [self._paths[first::stride] for first in range(stride)]
        parts = len(groups[0]) * self._parts_per_block(width)
        return [
            [(path, part, parts) for path in group] for part in range(parts) for group in groups
        ]


def _itself(value: Any) -> Any:
    return value


def _summarise(rows: Rows, columns: list[str]) -> dict[str, Summary]:
    return summarise(rows.table, columns, rows.index)


def _moments(rows: Rows, encoder: Encoder) -> Any:
    return encoded_moments(encoder, rows.table, rows.y, rows.index) if len(rows) else None


def _encode(piece: tuple[Path, int, int], reader: Reader, encoder: Encoder) -> design.Rows | None:
    rows = reader(*piece)
    return design.Rows(rows.encode(encoder, np.float32), rows.y) if len(rows) else None


def _count(mix: list[tuple[Path, int, int]], reader: Reader) -> int:
    return sum(len(reader(*piece)) for piece in mix)


def _network_rows(
    mix: list[tuple[Path, int, int]], reader: Reader, encoder: Encoder, feeder: NetworkPredictor
) -> Data:
    pieces = [reader(*piece) for piece in mix]
    X = np.concatenate([rows.encode(encoder, np.float32) for rows in pieces])
    y = np.concatenate([rows.y for rows in pieces])
    return Data(feeder.network_inputs(X), feeder.network_targets(y))
