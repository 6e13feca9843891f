"""Build an ONNX graph by writing arithmetic on its tensors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import clearfit

# The first with StringSplit, StringConcat and RegexFullMatch.
OPSET = 20
_OTHER_OPSETS = {"ai.onnx.ml": 4}
_ROWS = "rows"


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Numbers and arrays that meet it become constants of its type."""

    graph: "Graph"
    name: str
    dtype: Any

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Tensor":
        """The result of an operator whose first input is this tensor."""
        inputs = [self, *map(self.like, others)]
        return self.graph.node(kind, inputs, [dtype or self.dtype], **attributes)[0]

    def like(self, value: Any) -> "Tensor":
        return value if isinstance(value, Tensor) else self.graph.constant(value, self.dtype)

    def cast(self, dtype: Any) -> "Tensor":
        return self.op("Cast", dtype=dtype, to=_element_type(dtype))

    def column(self, positions: Any) -> "Tensor":
        """The columns at a list of positions, or one column without its axis."""
        return self.op("Gather", self.graph.constant(positions, np.int64), axis=1)

    def reshape(self, *shape: int) -> "Tensor":
        return self.op("Reshape", self.graph.constant(shape, np.int64))

    def row_sums(self) -> "Tensor":
        return self.op("ReduceSum", self.graph.constant([1], np.int64))

    def equals(self, other: Any) -> "Tensor":
        return self.op("Equal", other, dtype=bool)

    def choose(self, yes: Any, no: Any, dtype: Any = np.float64) -> "Tensor":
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

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", other)

    def __floordiv__(self, other: Any) -> "Tensor":
        return (self / other).op("Floor")

    def __mod__(self, other: float) -> "Tensor":
        return self - self // other * other

    def __gt__(self, other: Any) -> "Tensor":
        return self.op("Greater", other, dtype=bool)


class Graph:
    """Inputs and outputs have one row for each row of the table."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._count = 0

    def input(self, name: str, dtype: Any, width: int, description: str = "") -> Tensor:
        kind = _element_type(dtype)
        self._inputs.append(helper.make_tensor_value_info(name, kind, [_ROWS, width], description))
        return Tensor(self, name, dtype)

    def output(self, name: str, tensor: Tensor, *width: int) -> None:
        while any(name == taken.name for taken in self._inputs):
            name += "_"
        self._nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        kind = _element_type(tensor.dtype)
        self._outputs.append(helper.make_tensor_value_info(name, kind, [_ROWS, *width]))

    def constant(self, value: Any, dtype: Any) -> Tensor:
        name = self._new_name()
        self._constants.append(numpy_helper.from_array(np.array(value, dtype), name))
        return Tensor(self, name, dtype)

    def node(
        self, kind: str, inputs: list[Tensor], dtypes: list[Any], **extra: Any
    ) -> list[Tensor]:
        """Add an operator with one output for each of `dtypes`."""
        outputs = [Tensor(self, self._new_name(), dtype) for dtype in dtypes]
        taken, given = ([tensor.name for tensor in tensors] for tensors in (inputs, outputs))
        self._nodes.append(helper.make_node(kind, taken, given, **extra))
        return outputs

    def to_model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, "clearfit", self._inputs, self._outputs, self._constants
        )
        used = sorted({node.domain for node in self._nodes} - {""})
        opsets = {"": OPSET} | {domain: _OTHER_OPSETS[domain] for domain in used}
        model = helper.make_model_gen_version(
            graph,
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


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
