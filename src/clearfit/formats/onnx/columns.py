"""A table model's encoder as an ONNX graph, from one input per raw column to the features."""

from dataclasses import dataclass
from functools import reduce, singledispatch
from operator import add

import numpy as np

from clearfit.errors import InputError
from clearfit.formats.onnx.dates import read_seconds
from clearfit.formats.onnx.graph import Graph, Tensor, side_by_side
from clearfit.formats.onnx.levels import code_slots, text_slots
from clearfit.tables import Encoder, Schema
from clearfit.tables.columns.dates import order_of
from clearfit.tables.encode.levels import Codes, Levels
from clearfit.tables.encode.numbers import Numbers, Products
from clearfit.tables.encode.steps import Step
from clearfit.tables.names import quoted

_INPUTS = {
    "number": (np.float64, "A number; NaN for a gap."),
    "text": (object, "Text; empty for a gap."),
    "date": (object, "A date such as 2024-01-31 or 2024-01-31 18:30:00; empty for a gap."),
}
Columns = dict[str, Tensor]


@dataclass(frozen=True)
class GraphBlocks:
    """What `Blocks` holds, as tensors. Each of the other steps comes with its width."""

    dense: Tensor | None
    index: list[tuple[Tensor, int]]
    sparse: list[tuple[Tensor, int]]

    def lookups_dot(self, matrix: np.ndarray) -> Tensor | None:
        """``lookups() @ matrix``, in the matrix's precision."""
        terms, start = [], 0
        for step, (tensor, width) in enumerate([*self.index, *self.sparse]):
            rows, start = matrix[start : start + width], start + width
            if step >= len(self.index):
                terms.append(tensor.cast(rows.dtype) @ rows)
            else:
                # The slot -1 takes the last row.
                table = tensor.graph.constant(np.pad(rows, [(0, 1), (0, 0)]), rows.dtype)
                terms.append(table.op("Gather", tensor))
        return reduce(add, terms) if terms else None


def read_columns(graph: Graph, names: list[str], schema: Schema) -> Columns:
    """Add an input for each column. Dates become seconds."""
    columns = {}
    for name in names:
        form = schema.formats[name]
        dtype, description = _INPUTS[form.kind]
        columns[name] = graph.input(name, dtype, 1, description)
        if form.kind == "date":
            columns[name] = read_seconds(columns[name], name, order_of(form.dates))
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
    name = quoted(step.origins[0])
    raise InputError(
        f"ONNX has no operators for the free text of column {name}. Fit the model with "
        f"--drop {name} or --categorical {name} to export it."
    )


@_encoded.register
def _numbers(step: Numbers, columns: Columns) -> Tensor:
    values = side_by_side([columns[name] for name in step.columns])
    return (values.op("IsNaN", dtype=bool).choose(step.fill, values) - step.centre) / step.scale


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
