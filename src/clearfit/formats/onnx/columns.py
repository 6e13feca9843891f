"""A table model's encoder as an ONNX graph, from one input per raw column to the features."""

import re
import unicodedata
from collections import defaultdict

import numpy as np

from clearfit.formats.onnx.dates import calendar_part, read_seconds
from clearfit.formats.onnx.graph import Graph, Tensor, side_by_side
from clearfit.tables import Encoder, Schema
from clearfit.tables.columns.dates import order_of
from clearfit.tables.encode.steps import Levels

_INPUTS = {
    "number": (np.float64, "A number; NaN for a gap."),
    "text": (object, "Text; empty for a gap."),
    "date": (object, "A date such as 2024-01-31 or 2024-01-31 18:30:00; empty for a gap."),
}
_SPACE = r"[\s\p{Zs}]"
_LOOKALIKES = {" ": f"{_SPACE}+", "'": "['’‘]", '"': '["“”]', "-": "[-–—]"}


def encode_columns(graph: Graph, encoder: Encoder, schema: Schema) -> Tensor:
    """Add the inputs, and give what `encoder.transform` gives."""
    columns = {}
    for name in encoder.columns:
        form = schema.formats[name]
        dtype, description = _INPUTS[form.kind]
        columns[name] = graph.input(name, dtype, 1, description)
        if form.kind == "date":
            columns[name] = read_seconds(columns[name], name, order_of(form.dates))
    features = _numbers(encoder, columns) if encoder.numbers else []
    for group in encoder.levels:
        find = _text_slots if group.part == "text" else _number_slots
        slots = find(group, columns[group.column])
        features.append(slots.equals(np.arange(len(group.labels))).cast(np.float64))
    return side_by_side(features)


def _numbers(encoder: Encoder, columns: dict[str, Tensor]) -> list[Tensor]:
    numbers, products = encoder.numbers, encoder.products
    values = side_by_side([columns[number.column] for number in numbers])
    filled = values.op("IsNaN", dtype=bool).choose([number.fill for number in numbers], values)
    standard = (filled - [n.centre for n in numbers]) / [n.scale for n in numbers]
    if not products:
        return [standard]
    # A last column of ones stands in for the factors that the shorter products lack.
    with_ones = side_by_side([standard, standard.column([0]) * 0 + 1])
    result = standard.like([1 / product.scale for product in products])
    for position in range(max(len(product.factors) for product in products)):
        result *= with_ones.column([[*p.factors[position:], len(numbers)][0] for p in products])
    return [standard, result]


def _number_slots(group: Levels, values: Tensor) -> Tensor:
    slots = values.like(group.other)
    if group.keys:
        part = values if group.part == "code" else calendar_part(values, group.part)
        steps = np.arange(len(group.keys))[:, None] - group.other
        slots += part.equals(group.keys).cast(np.float64) @ steps
    return values.op("IsNaN", dtype=bool).choose(group.gap, slots)


def _text_slots(group: Levels, text: Tensor) -> Tensor:
    """Match the distinct texts against a pattern for each slot, which takes in its spellings."""
    distinct, _, positions = text.graph.node("Unique", [text], [object, np.int64, np.int64])
    spellings: dict[tuple[bool, int], list[str]] = defaultdict(list)
    for key, slot in group.slot_of_key.items():
        is_own = 0 <= slot < len(group.keys) and group.keys[slot] == key
        texts = dict.fromkeys([key, group.labels[slot]] if is_own else [key])
        # 07 is also a spelling of 7, so where it is a level itself it must be tried last.
        spellings[_is_padded(key), slot] += map(_pattern, texts)
    slots = text.graph.constant(group.other, np.float64)
    for (_, slot), patterns in sorted(spellings.items()):
        pattern = f"(?i){_SPACE}*(?:{'|'.join(patterns)}){_SPACE}*"
        slots = distinct.op("RegexFullMatch", pattern=pattern, dtype=bool).choose(slot, slots)
    return slots.op("Gather", positions).reshape(-1, 1)


def _is_padded(key: str) -> bool:
    return bool(re.fullmatch(r"0[0-9]+", key))


def _pattern(text: str) -> str:
    if re.fullmatch(r"-?[0-9]+", text):
        zeros = "0*" if text.isdecimal() and not _is_padded(text) else ""
        return f"{zeros}{text}(?:[.,]00?)?"
    forms = dict.fromkeys([text, unicodedata.normalize("NFD", text)])
    return "|".join("".join(map(_character, form)) for form in forms)


def _character(character: str) -> str:
    plain = character if character.isalnum() else rf"\x{{{ord(character):x}}}"
    return _LOOKALIKES.get(character, plain)
