"""A table model's encoder as an ONNX graph, from one input per raw column to the features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, singledispatch
from typing import TYPE_CHECKING

import numpy as np

from clearfit.errors import InputError
from clearfit.formats.onnx.dates import read_seconds
from clearfit.formats.onnx.graph import Graph, Tensor, side_by_side, total
from clearfit.formats.onnx.levels import code_slots, matches_any, text_slots
from clearfit.formats.onnx.terms import term_weights
from clearfit.tables import Encoder, Schema
from clearfit.tables.columns.dates import order_of
from clearfit.tables.encode.levels import Codes, Levels
from clearfit.tables.encode.numbers import Numbers, Products
from clearfit.tables.encode.steps import Step
from clearfit.tables.encode.terms import Terms
from clearfit.tables.names import quoted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_INPUTS = {
    "number": (np.float64, "A number; NaN for a gap."),
    "text": (object, "Text; empty for a gap."),
    "date": (object, "A date such as 2024-01-31 or 2024-01-31 18:30:00; empty for a gap."),
}
Columns = dict[str, Tensor]


@dataclass(frozen=True)
class GraphBlocks:
    """What `Blocks` holds, as tensors. Each index or sparse step comes with its width."""

    dense: Tensor | None
    index: list[tuple[Tensor, int]]
    sparse: list[tuple[Tensor, int]]

    @property
    def lookup_width(self) -> int:
        return sum(width for _, width in [*self.index, *self.sparse])

    def lookup_terms(self, matrix: np.ndarray) -> list[Tensor]:
        """Each step's part of ``lookups() @ matrix``, in the matrix's precision."""
        return [times(matrix[features]) for features, times in self._steps()]

    def projected(self, projection: "csr_array") -> Tensor:
        """``lookups() @ projection`` in float32, with no dense copy of the whole projection."""
        terms = []
        for features, times in self._steps():
            rows = projection[features].astype(np.float32)
            if len(used := np.unique(rows.indices)):
                terms.append(times(rows[:, used].toarray()) @ np.eye(rows.shape[1])[used])
        return total(terms or self.lookup_terms(np.zeros(projection.shape, np.float32)))

    def _steps(self) -> Iterator[tuple[slice, Callable[[np.ndarray], Tensor]]]:
        """The features of each step, and their product with a matrix."""
        end = 0
        for steps, times in (self.index, _gathered), (self.sparse, _multiplied):
            for tensor, width in steps:
                end += width
                yield slice(end - width, end), partial(times, tensor)


def _gathered(slots: Tensor, matrix: np.ndarray) -> Tensor:
    # The slot -1 takes the last row.
    return slots.graph.constant(np.pad(matrix, [(0, 1), (0, 0)]), matrix.dtype).op("Gather", slots)


def _multiplied(weights: Tensor, matrix: np.ndarray) -> Tensor:
    return (weights @ matrix).cast(matrix.dtype)


def read_columns(graph: Graph, names: list[str], schema: Schema) -> Columns:
    """Add an input for each column. Dates become seconds, and the codes for gaps become gaps."""
    columns = {}
    for name in names:
        form = schema.formats[name]
        dtype, description = _INPUTS[form.kind]
        cells = graph.input(name, dtype, 1, description)
        if form.kind != "number" and schema.reading.gap_codes:
            cells = matches_any(cells, schema.reading.gap_codes).choose("", cells, object)
        if form.kind == "date":
            cells = read_seconds(cells, name, order_of(form.dates))
        for code in form.codes:
            cells = cells.equals(code).choose(np.nan, cells)
        columns[name] = cells
    return columns


def encode_columns(encoder: Encoder, columns: Columns) -> GraphBlocks:
    """What `encoder.encode` gives."""
    dense = [_encoded(step, columns) for step in encoder.dense]
    return GraphBlocks(
        side_by_side(dense) if dense else None,
        [(_encoded(step, columns), step.width) for step in encoder.index],
        [(_encoded(step, columns), step.width) for step in encoder.sparse],
    )


@singledispatch
def _encoded(step: Step, columns: Columns) -> Tensor:
    """A step's features, or its slots."""
    raise InputError(f"ONNX has no operators for the features of {quoted(step.origins[0])}.")


@_encoded.register
def _numbers(step: Numbers, columns: Columns) -> Tensor:
    values = side_by_side([columns[name] for name in step.columns])
    return (values.filled(step.fill) - step.centre) / step.scale


@_encoded.register
def _products(step: Products, columns: Columns) -> Tensor:
    numbers = _numbers(step.numbers, columns)
    # A last column of ones stands in for the factors that the shorter products lack.
    with_ones, one = side_by_side([numbers, numbers.column([0]) * 0 + 1]), step.numbers.width
    result = numbers.like(1 / step.scale)
    for position in range(max(map(len, step.factors))):
        result *= with_ones.column([[*factors[position:], one][0] for factors in step.factors])
    return result


@_encoded.register
def _levels(step: Levels, columns: Columns) -> Tensor:
    return text_slots(step, columns[step.column])


@_encoded.register
def _codes(step: Codes, columns: Columns) -> Tensor:
    return code_slots(step, columns[step.column])


@_encoded.register
def _terms(step: Terms, columns: Columns) -> Tensor:
    return term_weights(step, columns[step.column])
