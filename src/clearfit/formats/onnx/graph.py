"""Build an ONNX graph by writing arithmetic on its tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Union

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

import clearfit

# The first with StringSplit, StringConcat and RegexFullMatch.
OPSET, _IR_VERSION = 20, 9
_OTHER_OPSETS = {"ai.onnx.ml": 4, "com.microsoft": 1}
_ROWS = "rows"

Operand = Union["Tensor", ArrayLike]


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Numbers and arrays that meet it become constants of its type."""

    graph: "Graph"
    name: str
    dtype: DTypeLike

    def op(
        self, kind: str, *others: Operand, dtype: DTypeLike | None = None, **attributes: Any
    ) -> "Tensor":
        """The result of an operator whose first input is this tensor."""
        inputs = [self, *map(self.like, others)]
        return self.graph.node(kind, inputs, [dtype or self.dtype], **attributes)[0]

    def like(self, value: Operand) -> "Tensor":
        return value if isinstance(value, Tensor) else self.graph.constant(value, self.dtype)

    def cast(self, dtype: DTypeLike) -> "Tensor":
        return self.op("Cast", dtype=dtype, to=_element_type(dtype))

    def column(self, positions: ArrayLike) -> "Tensor":
        """The columns at a list of positions, or one column without its axis."""
        return self.op("Gather", self.graph.constant(positions, np.int64), axis=1)

    def reshape(self, *shape: int) -> "Tensor":
        return self.op("Reshape", self.graph.constant(shape, np.int64))

    def head(self, count: int, axis: int) -> "Tensor":
        """What lies before ``count`` along an axis."""
        return self.op("Slice", *(self.graph.constant([n], np.int64) for n in (0, count, axis)))

    def with_spare_row(self, text: str = "") -> "Tensor":
        """A column of text and one row more, since the string operators fail on no rows."""
        return self.op("Concat", [[text]], axis=0)

    def without_spare_row(self) -> "Tensor":
        return self.head(-1, axis=0)

    def clip(self, low: ArrayLike, high: ArrayLike) -> "Tensor":
        clipped = self.op("Max", low) if np.isfinite(low).any() else self
        return clipped.op("Min", high) if np.isfinite(high).any() else clipped

    def filled(self, fill: ArrayLike) -> "Tensor":
        return self.op("IsNaN", dtype=bool).choose(fill, self)

    def matches(self, pattern: str) -> "Tensor":
        return self.op("RegexFullMatch", pattern=pattern, dtype=bool)

    def then(self, text: Operand) -> "Tensor":
        return self.op("StringConcat", text)

    def split(self, count: int, **rule: str | int) -> tuple[list["Tensor"], "Tensor"]:
        """The first ``count`` pieces of a column of text, or ""; and how many each row has."""
        longest = str(rule.get("delimiter", " ")).join("x" * count)
        texts = self.with_spare_row(longest).reshape(-1)
        pieces, counts = self.graph.node("StringSplit", [texts], [object, np.int64], **rule)
        pieces, counts = pieces.without_spare_row(), counts.reshape(-1, 1).without_spare_row()
        return [pieces.column([position]) for position in range(count)], counts

    def required(self, message: str) -> "Tensor":
        """Zeros, whose computation stops the run with a message unless this condition holds."""
        failed = self.op("Not").cast(np.int64)
        return self.graph.constant([0.0], np.float64).op("Gather", failed, name=message + self.name)

    def row_sums(self) -> "Tensor":
        return self.op("ReduceSum", self.graph.constant([1], np.int64))

    def equals(self, other: Operand) -> "Tensor":
        return self.op("Equal", other, dtype=bool)

    def choose(self, yes: Operand, no: Operand, dtype: DTypeLike = np.float64) -> "Tensor":
        """`yes` where this condition holds, and `no` elsewhere."""
        yes, no = (v if isinstance(v, Tensor) else self.graph.constant(v, dtype) for v in (yes, no))
        return self.op("Where", yes, no, dtype=yes.dtype)

    def looked_up(self, keys: np.ndarray, values: np.ndarray, default: int) -> "Tensor":
        """The whole number that goes with each text or whole number, from a hash table."""
        return self.op(
            "LabelEncoder",
            dtype=np.int64,
            domain="ai.onnx.ml",
            keys_tensor=numpy_helper.from_array(keys),
            values_tensor=numpy_helper.from_array(values.astype(np.int64)),
            default_tensor=numpy_helper.from_array(np.array([default], np.int64)),
        )

    def __add__(self, other: Operand) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Operand) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Operand) -> "Tensor":
        return self.op("MatMul", other)

    def __floordiv__(self, other: Operand) -> "Tensor":
        return (self / other).op("Floor")

    def __mod__(self, other: float) -> "Tensor":
        return self - self // other * other

    def __gt__(self, other: Operand) -> "Tensor":
        return self.op("Greater", other, dtype=bool)


class Graph:
    """Inputs and outputs have one row for each row of the table."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._count = 0
        self._opsets = dict(_OTHER_OPSETS)

    def input(self, name: str, dtype: DTypeLike, width: int, description: str = "") -> Tensor:
        kind = _element_type(dtype)
        self._inputs.append(helper.make_tensor_value_info(name, kind, [_ROWS, width], description))
        return Tensor(self, name, dtype)

    def output(self, name: str, tensor: Tensor, *width: int) -> None:
        while any(name == taken.name for taken in self._inputs):
            name += "_"
        self._nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        kind = _element_type(tensor.dtype)
        self._outputs.append(helper.make_tensor_value_info(name, kind, [_ROWS, *width]))

    def constant(self, value: ArrayLike, dtype: DTypeLike) -> Tensor:
        name = self._new_name()
        self._constants.append(numpy_helper.from_array(np.array(value, dtype), name))
        return Tensor(self, name, dtype)

    def node(
        self, kind: str, inputs: list[Tensor], dtypes: list[DTypeLike], **extra: Any
    ) -> list[Tensor]:
        """Add an operator with one output for each of `dtypes`."""
        outputs = [Tensor(self, self._new_name(), dtype) for dtype in dtypes]
        taken, given = ([tensor.name for tensor in tensors] for tensors in (inputs, outputs))
        self._nodes.append(helper.make_node(kind, taken, given, **extra))
        return outputs

    def include(self, model: onnx.ModelProto, inputs: dict[str, Tensor]) -> Tensor:
        """Add another model's operators, fed with these inputs, and give its first output."""
        prefix = self._new_name() + " "
        part = onnx.compose.add_prefix_graph(model.graph, prefix)
        for name, tensor in inputs.items():
            self._nodes.append(helper.make_node("Identity", [tensor.name], [prefix + name]))
        self._nodes += part.node
        self._constants += part.initializer
        self._opsets |= {opset.domain: opset.version for opset in model.opset_import}
        dtype = helper.tensor_dtype_to_np_dtype(part.output[0].type.tensor_type.elem_type)
        return Tensor(self, part.output[0].name, dtype)

    def to_model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, "clearfit", self._inputs, self._outputs, self._constants
        )
        used = sorted({node.domain for node in self._nodes} - {""})
        opsets = {"": OPSET} | {domain: self._opsets[domain] for domain in used}
        model = helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
            producer_name="clearfit",
            producer_version=clearfit.__version__,
        )
        helper.set_model_props(model, metadata)
        return model

    def _new_name(self) -> str:
        # A column's name never starts with a space, so it cannot be one of these.
        self._count += 1
        return f" {self._count}"


def side_by_side(tensors: list[Tensor]) -> Tensor:
    return tensors[0].op("Concat", *tensors[1:], axis=1)


def total(tensors: Sequence[Tensor]) -> Tensor:
    return reduce(add, tensors)


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
