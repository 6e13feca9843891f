"""What a trace is made of, before it takes a format. Strings are in the notation of `notation`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

# Forms of one quantity, joined by equals signs: its name, its formula, the numbers, the result.
Equation = Sequence[str]
Point = tuple[float, float]
# Pixels to allow for each letter in a graph.
LETTER_WIDTH = 6.6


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
    """An arrow between two vertices, given by their positions in the graph's list."""

    source: int
    target: int
    label: str = ""
    tone: Literal["plain", "positive", "negative", "backward"] = "plain"
    thickness: float = 1.2
    waypoints: Sequence[Point] = ()


@dataclass(frozen=True)
class Graph:
    """A graph read from left to right, laid out in pixels. A terminal shows `outline` instead."""

    vertices: Sequence[Vertex]
    edges: Sequence[Edge]
    box: Point
    outline: Sequence[str]


Block = Heading | Paragraph | Equations | Table | Graph
