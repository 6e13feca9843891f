"""What an encoder is made of. A step turns one column, or several, into one kind of block."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from clearfit.tables.table import Rows, Table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FeatureKind = Literal["number", "level", "gap", "product", "word", "piece"]


class Feature(NamedTuple):
    """One column of the encoded matrix.

    A number is (value - centre) / scale, so its coefficient over ``scale`` is per unit of the
    original column (per day for a date). A product multiplies numbers that are centred already.
    """

    name: str
    columns: tuple[str, ...]
    kind: FeatureKind
    centre: float = 0.0
    scale: float = 1.0


class Step(Protocol):
    @property
    def width(self) -> int: ...

    @property
    def names(self) -> pl.Series:
        """The name of each feature."""

    @property
    def origins(self) -> Sequence[str]:
        """The first column of each feature, or the one column of them all."""

    def feature(self, position: int) -> Feature: ...


class DenseStep(Step, Protocol):
    def values(self, table: Table, rows: Rows) -> np.ndarray:
        """The features, as (width, rows)."""


class IndexStep(Step, Protocol):
    @property
    def labels(self) -> pl.Series:
        """What each slot stands for."""

    @property
    def other(self) -> int:
        """The slot of the values that have none of their own, or ``NO_SLOT``."""

    def slots(self, table: Table, rows: Rows) -> np.ndarray:
        """The one feature that each row sets to 1, or ``NO_SLOT``."""


class SparseStep(Step, Protocol):
    def entries(self, table: Table, rows: Rows, dtype: DTypeLike) -> "csr_array":
        """The features, as (rows, width)."""
