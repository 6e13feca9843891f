"""What a learner is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.progress import Progress
from clearfit.evaluation.rows import Loader, Rows, RowStore
from clearfit.evaluation.splits import Fold
from clearfit.evaluation.targets import Targets
from clearfit.learners.choice import Choice
from clearfit.learners.predictor import Predictor
from clearfit.tables import Blocks, Encoder

# A piece of a table on disk is as large as its sample, within these numbers of entries.
_PIECE_ENTRIES = (250_000, 4_000_000)
# It comes from this many places in the file.
_PLACES_PER_PIECE = 32


class Examples(NamedTuple):
    """Encoded rows, with their targets and weights."""

    blocks: Blocks
    targets: Targets

    def take(self, positions: np.ndarray) -> "Examples":
        return Examples(self.blocks.take(positions), self.targets.take(positions))


@dataclass(frozen=True)
class Problem:
    """Rows to learn from. Their targets have only y and weights, whose mean is about 1.

    The `folds` are positions in `examples`. When `chronological`, each is fitted on its past, and
    the latest comes first. When `grouped`, they keep groups of rows together. `quick` asks for a
    rough fit, to tell whether a change helps, and `final` for one that will be saved as it is.
    """

    objective: Objective
    store: RowStore
    encoder: Encoder
    folds: list[Fold]
    chronological: bool
    seed: int
    quick: bool = False
    final: bool = False
    grouped: bool = False

    @cached_property
    def examples(self) -> Examples:
        """All the rows of a table in memory, and a fair sample of one on disk; in float32."""
        return encoded(self.store.sample, self.encoder)

    def pieces(self) -> list[Callable[[], Examples]]:
        """Every row once, in pieces that are each a fair sample. In memory there is one piece."""
        if self.store.in_memory:
            return [lambda: self.examples]
        loaders, sample = self.store.loaders, self.examples.blocks
        entries = self.store.count * sample.entries / len(sample)
        stride = -(-len(loaders) // _PLACES_PER_PIECE)
        size = np.clip(sample.entries, *_PIECE_ENTRIES)
        parts = int(-(-entries // (stride * size)))
        return [
            partial(_piece, loaders[first::stride], part, parts, self.encoder)
            for part in range(parts)
            for first in range(stride)
        ]

    def validated(self, scores: list[np.ndarray]) -> tuple[Targets, np.ndarray]:
        """The targets of the folds that these scores cover, and the outputs for them."""
        positions = np.concatenate([fold.validation for fold in self.folds[: len(scores)]])
        outputs = self.objective.outputs(np.concatenate(scores))
        return self.store.sample.targets.take(positions), outputs


Refit = Callable[[Problem, Progress], Predictor]


class Trained(NamedTuple):
    """A predictor to score, and the evidence for it.

    `validation` has held-out raw scores for the validation rows of the first folds, one array for
    each. `refit` learns from every row of a problem, which may have more rows and another encoder,
    with the settings that were chosen.
    """

    predictor: Predictor
    choice: Choice
    validation: list[np.ndarray]
    refit: Refit


def encoded(rows: Rows, encoder: Encoder, dtype: DTypeLike = np.float32) -> Examples:
    return Examples(encoder.encode(rows.table, rows.index, dtype), rows.targets)


def _piece(loaders: Sequence[Loader], part: int, parts: int, encoder: Encoder) -> Examples:
    blocks, targets = zip(*(encoded(load(part, parts), encoder) for load in loaders), strict=True)
    return Examples(Blocks.joined(blocks), Targets.joined(targets))
