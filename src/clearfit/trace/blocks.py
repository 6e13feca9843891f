"""What a trace is made of, before it takes a format. Strings are in the notation of `notation`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from clearfit.trace.notation import as_text

# Forms of one quantity, joined by equals signs: its name, its formula, the numbers, the result.
Equation = Sequence[str]
Point = tuple[float, float]
# The room for each letter and each line of a graph's 12-pixel type.
LETTER_WIDTH = 6.6
LINE_HEIGHT = 16
# The part of the gap between two ranks of boxes in which links bend and cross.
BEND_LENGTH = 44


def text_width(formulas: Iterable[str]) -> float:
    """The room for the longest of these formulas in a graph, with a little to spare."""
    return 8 + LETTER_WIDTH * max((len(as_text(formula)) for formula in formulas), default=0)


@dataclass(frozen=True)
class Heading:
    text: str
    level: Literal[1, 2] = 2


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Equations:
    lines: Sequence[Equation]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Vertex(NamedTuple):
    """A box in a graph, with what flows forward and backward through it under its name."""

    centre: Point
    name: str
    forward: str = ""
    backward: str = ""
    is_input: bool = False


class Edge(NamedTuple):
    """A link between two vertices, given by their positions in the graph's list.

    Its label stands beside the vertex that `label_at` names, where no other link runs.
    """

    source: int
    target: int
    label: str = ""
    tone: Literal["plain", "positive", "negative", "backward"] = "plain"
    thickness: float = 1.2
    waypoints: Sequence[Point] = ()
    label_at: Literal["source", "target"] = "target"


@dataclass(frozen=True)
class Graph:
    """A graph laid out in pixels, from left to right or `downward`. A terminal shows `outline`."""

    vertices: Sequence[Vertex]
    edges: Sequence[Edge]
    box: Point
    outline: Sequence[str]
    downward: bool = False


Block = Heading | Paragraph | Equations | Table | Graph
