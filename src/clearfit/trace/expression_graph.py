"""The steps of an expression, and their layout as a graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from clearfit.trace.blocks import BEND_LENGTH, LINE_HEIGHT, Edge, Graph, Point, Vertex, text_width
from clearfit.trace.notation import number
from clearfit.trace.terms import Formula, Quantity, Term, total

DIGITS = 4
BOX_HEIGHT = 58
BOX_GAP = 16
# A graph that would be wider runs downward, so that it fits a page or a phone in readable type.
WIDEST = 530


class Use(NamedTuple):
    """Step number `user` takes a node as operand `slot`, and passes `contribution` back to it."""

    user: int
    slot: int
    derivative: Formula
    contribution: float


@dataclass
class Step:
    """One node. It `varies` if it depends on a variable; only then does it get a gradient."""

    name: str
    value: float
    varies: bool
    # The node in terms of the variables, of operand placeholders, and of its operands' names.
    expanded: str
    formula: Formula | None = None
    definition: str = ""
    operands: tuple[int, ...] = ()
    gradient: float = 0.0
    uses: list[Use] = field(default_factory=list)

    @property
    def is_variable(self) -> bool:
        return self.varies and not self.operands

    @property
    def shares(self) -> Term:
        """The sum of what its users pass back."""
        return total([Quantity("", use.contribution) for use in self.uses])


class _Link(NamedTuple):
    source: int
    target: int
    slot: int


def graph_of(steps: Sequence[Step]) -> Graph:
    # A constant already stands in the definition of the node that uses it.
    drawn = [i for i, step in enumerate(steps) if step.operands or step.varies] or [0]
    vertex_of = {step: vertex for vertex, step in enumerate(drawn)}
    links = [
        _Link(source, target, slot)
        for target in drawn
        for slot, source in enumerate(steps[target].operands)
        if source in vertex_of
    ]
    # Each node stands just before its first user, which keeps the links short.
    columns = {drawn[-1]: 0}
    for link in reversed(links):
        columns[link.source] = min(columns.get(link.source, 0), columns[link.target] - 1)
    first = min(columns.values())
    columns = {i: column - first for i, column in columns.items()}
    rows = _rows(columns, links)
    labels = {i: _labels(steps[i]) for i in drawn}
    carried = [_carried(steps, link) for link in links]
    label_width = text_width(f"← {gradient}" for gradient in carried)
    width = 6 + text_width(line for lines in labels.values() for line in lines)
    column_width = width + BEND_LENGTH + label_width
    downward = width - first * column_width > WIDEST
    if downward:
        # The labels of two operands stand side by side on the box.
        width = max(width, 2 * label_width)

    def centre(item: int | _Link, column: int) -> Point:
        row = rows[item, column]
        if downward:
            return row * (width + BOX_GAP), column * (BOX_HEIGHT + BEND_LENGTH + LINE_HEIGHT)
        return column * column_width, row * (BOX_HEIGHT + BOX_GAP)

    vertices = [Vertex(centre(i, columns[i]), *labels[i], steps[i].is_variable) for i in drawn]
    edges = [
        Edge(
            vertex_of[link.source],
            vertex_of[link.target],
            gradient and f"{'↑' if downward else '←'} {gradient}",
            "backward",
            waypoints=[
                centre(link, c) for c in range(columns[link.source] + 1, columns[link.target])
            ],
        )
        for link, gradient in zip(links, carried, strict=True)
    ]
    outline = list(_outline(steps, len(steps) - 1, "", "", "", set()))
    return Graph(vertices, edges, (width, BOX_HEIGHT), outline, downward)


def _rows(columns: dict[int, int], links: Sequence[_Link]) -> dict[tuple[int | _Link, int], float]:
    """Place each node, and each link that passes a column, level with what it leads to."""
    last = max(columns.values())
    rows: dict[tuple[int | _Link, int], float] = {(max(columns), last): 0.0}
    for column in reversed(range(last)):
        wishes: dict[int | _Link, list[float]] = {}
        for link in links:
            if columns[link.source] <= column < columns[link.target]:
                after = link.target if columns[link.target] == column + 1 else link
                item = link.source if columns[link.source] == column else link
                wishes.setdefault(item, []).append(rows[after, column + 1] + link.slot * 1e-3)
        wanted = sorted(
            ((fmean(wish), item) for item, wish in wishes.items()), key=lambda pair: pair[0]
        )
        placed: list[float] = []
        for row, _ in wanted:
            placed.append(max(row, placed[-1] + 1) if placed else row)
        shift = fmean(placed) - fmean(row for row, _ in wanted)
        rows |= {(item, column): row - shift for row, (_, item) in zip(placed, wanted, strict=True)}
    return rows


def _labels(step: Step) -> tuple[str, str, str]:
    gradient = number(step.gradient, DIGITS)
    if 1 < len(step.uses) <= 3:
        gradient = " = ".join(step.shares.working(step.gradient, DIGITS))
    return (
        f"{step.name} = {step.definition}" if step.operands else step.name,
        f"value: {number(step.value, DIGITS)}",
        f"grad: {gradient}" if step.varies else "",
    )


def _carried(steps: Sequence[Step], link: _Link) -> str:
    for use in steps[link.source].uses:
        if (use.user, use.slot) == (link.target, link.slot):
            return number(use.contribution, DIGITS)
    return ""


def _outline(
    steps: Sequence[Step], position: int, branch: str, margin: str, carried: str, seen: set[int]
) -> Iterator[str]:
    """The graph as a tree that hangs from the result. A shared node is spelt out once."""
    step = steps[position]
    share = f"   (gets {carried} from here)" if len(step.uses) > 1 else ""
    if position in seen:
        yield f"{branch}{step.name}, as above{share}"
        return
    seen.add(position)
    yield branch + "   ".join(filter(None, _labels(step))) + share
    children = [
        (slot, i) for slot, i in enumerate(step.operands) if steps[i].operands or steps[i].varies
    ]
    for slot, child in children:
        fork, stem = ("└─ ", "   ") if slot == children[-1][0] else ("├─ ", "│  ")
        carried = _carried(steps, _Link(child, position, slot))
        yield from _outline(steps, child, margin + fork, margin + stem, carried, seen)
