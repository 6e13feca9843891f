"""Turn the text of an expression into a list of nodes. Nothing is ever run as Python."""

import ast
import keyword
import math
import re
import unicodedata
import warnings
from collections.abc import Collection
from typing import NamedTuple

from clearfit.errors import InputError
from clearfit.trace import operations
from clearfit.trace.notation import GREEK, factor
from clearfit.trace.operations import ALIASES, FUNCTIONS, Operation

MAX_LENGTH = 2000
MAX_DEPTH = 100

_OPERATORS = {
    ast.Add: operations.ADD,
    ast.Sub: operations.SUBTRACT,
    ast.Mult: operations.MULTIPLY,
    ast.Div: operations.DIVIDE,
    ast.Pow: operations.POWER,
}
_CONSTANTS = {"e": math.e, "pi": math.pi, "π": math.pi}
_AS_TYPED = str.maketrans({"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-"})
_RAISED_DIGITS = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_FORBIDDEN = re.compile(rf"[^A-Za-z0-9_{GREEK}\s.,()*/+-]")
_HINT = f"Use numbers, names, + - * / ** and brackets, and the functions {', '.join(FUNCTIONS)}."
_TOO_DEEP = (
    f"The expression is nested more than {MAX_DEPTH} operations deep (each term of a sum adds one)."
)


class Node(NamedTuple):
    """A variable, a constant, or an operation on earlier nodes of the list."""

    name: str = ""
    constant: float | None = None
    operation: Operation | None = None
    operands: tuple[int, ...] = ()

    @property
    def is_variable(self) -> bool:
        return self.operation is None and self.constant is None


def normalised(text: str) -> str:
    """Python spells look-alike letters, such as the micro sign and mu, in this one way."""
    return unicodedata.normalize("NFKC", text)


def parse(text: str, variables: Collection[str]) -> list[Node]:
    """The nodes in the order in which they are computed. A repeated part becomes one node."""
    if len(text) > MAX_LENGTH:
        raise InputError(
            f"The expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}."
        )
    source = " ".join(
        normalised(_RAISED_DIGITS.sub(r"**(\g<0>)", text)).translate(_AS_TYPED).split()
    )
    if not source:
        raise InputError("The expression is empty. Try x**2*y + y + 2.")
    if stray := _FORBIDDEN.search(source):
        raise InputError(f"The expression contains {stray[0]!r}, which is not arithmetic. {_HINT}")
    builder = _Builder(source, variables)
    builder.add(_syntax_tree(source), depth=0)
    return builder.nodes


def _syntax_tree(source: str) -> ast.expr:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body
    except (RecursionError, MemoryError):
        raise InputError(_TOO_DEEP) from None
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise InputError(_TOO_DEEP) from None
        if source.count("(") != source.count(")"):
            raise InputError("The expression's brackets do not match.") from None
        if word := next(filter(keyword.iskeyword, re.findall(r"\w+", source)), None):
            raise InputError(f"{word} is a reserved word, and cannot be a name. {_HINT}") from None
        place = f"at {source[error.offset - 1 :][:20]!r}" if error.offset else "at its end"
        raise InputError(
            f"The expression cannot be read {place}. Write every product with *, as in 2*x. {_HINT}"
        ) from None


class _Builder:
    def __init__(self, source: str, variables: Collection[str]) -> None:
        self.source = source
        self.variables = variables
        self.nodes: list[Node] = []
        self.positions: dict[object, int] = {}

    def add(self, tree: ast.expr, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise InputError(_TOO_DEEP)
        match tree:
            case ast.Name(name):
                return self._place(self._named(name))
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                return self._place(_constant(value))
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
                return self._place(_constant(-value))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.add(operand, depth + 1)
            case ast.UnaryOp(ast.USub(), operand):
                operation, operands = operations.NEGATE, [operand]
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                operation, operands = _OPERATORS[type(sign)], [left, right]
            case ast.Call(ast.Name(name), operands, []):
                operation = _function(name, len(operands))
            case _:
                part = ast.get_source_segment(self.source, tree) or ""
                raise InputError(f"{part[:40]!r} is not arithmetic that can be traced. {_HINT}")
        positions = tuple(self.add(operand, depth + 1) for operand in operands)
        return self._place(Node(operation=operation, operands=positions))

    def _named(self, name: str) -> Node:
        if name in self.variables:
            return Node(name)
        if name in _CONSTANTS:
            return Node(name.replace("pi", "π"), _CONSTANTS[name])
        if name in FUNCTIONS:
            raise InputError(f"{name} is a function: write {name}(x).")
        raise InputError(f"The expression uses {name}, which has no value. Give one, as {name}=1.")

    def _place(self, node: Node) -> int:
        # Equal constants stay apart in the list, so that the picture does not tie them together.
        operands = [
            self.nodes[i] if self.nodes[i].constant is not None else i for i in node.operands
        ]
        key = (node.name, node.constant, node.operation, *operands)
        if node.constant is None and key in self.positions:
            del self.nodes[len(self.nodes) - sum(isinstance(part, Node) for part in operands) :]
            return self.positions[key]
        self.nodes.append(node)
        self.positions[key] = len(self.nodes) - 1
        return len(self.nodes) - 1


def _constant(literal: float) -> Node:
    # Through text, since float() of a huge whole number raises where this gives infinity.
    value = float(str(literal))
    if not math.isfinite(value):
        raise InputError("The expression has a number too large for floating point.")
    return Node(factor(value), value)


def _function(name: str, arguments: int) -> Operation:
    known = ALIASES.get(name.lower(), name.lower())
    if known not in FUNCTIONS:
        raise InputError(f"There is no function {name}. For a product, write {name}*(…). {_HINT}")
    if arguments != 1:
        raise InputError(f"{name} takes one argument, not {arguments}.")
    return FUNCTIONS[known]
