"""The steps of an expression, and their layout as a graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from clearfit.trace.blocks import LETTER_WIDTH, Edge, Graph, Vertex
from clearfit.trace.notation import as_text, factor, number

DIGITS = 4
BOX_HEIGHT = 58
COLUMN_GAP = 70
ROW_HEIGHT = 74


class Use(NamedTuple):
    """Step number `user` takes a node as operand `slot`, and passes `contribution` back to it."""

    user: int
    slot: int
    formula: str
    contribution: float


@dataclass
class Step:
    """One node. It `varies` if it depends on a variable; only then does it get a gradient."""

    name: str
    value: float
    varies: bool
    # The node in terms of the variables, of operand placeholders, and of its operands' names.
    expanded: str
    formula: str = ""
    definition: str = ""
    operands: tuple[int, ...] = ()
    gradient: float = 0.0
    uses: list[Use] = field(default_factory=list)

    @property
    def is_variable(self) -> bool:
        return self.varies and not self.operands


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
    columns: dict[int, int] = {}
    for i in drawn:
        columns[i] = max((columns[j] + 1 for j in steps[i].operands if j in columns), default=0)
    rows = _rows(columns, links)
    labels = {i: _labels(steps[i]) for i in drawn}
    width = 18 + LETTER_WIDTH * max(
        len(as_text(line)) for lines in labels.values() for line in lines
    )

    def centre(item: int | _Link, column: int) -> tuple[float, float]:
        return column * (width + COLUMN_GAP), rows[item, column] * ROW_HEIGHT

    vertices = [Vertex(centre(i, columns[i]), *labels[i], steps[i].is_variable) for i in drawn]
    edges = [
        Edge(
            vertex_of[link.source],
            vertex_of[link.target],
            _carried(steps, link),
            "backward",
            waypoints=[
                centre(link, c) for c in range(columns[link.source] + 1, columns[link.target])
            ],
        )
        for link in links
    ]
    outline = list(_outline(steps, len(steps) - 1, "", "", "", set()))
    return Graph(vertices, edges, (width, BOX_HEIGHT), outline)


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
        gradient = (
            f"{' + '.join(factor(use.contribution, DIGITS) for use in step.uses)} = {gradient}"
        )
    return (
        f"{step.name} = {step.definition}" if step.operands else step.name,
        f"value: {number(step.value, DIGITS)}",
        f"grad: {gradient}" if step.varies else "",
    )


def _carried(steps: Sequence[Step], link: _Link) -> str:
    for use in steps[link.source].uses:
        if (use.user, use.slot) == (link.target, link.slot):
            return f"← {number(use.contribution, DIGITS)}"
    return ""


def _outline(
    steps: Sequence[Step], position: int, branch: str, margin: str, carried: str, seen: set[int]
) -> Iterator[str]:
    """The graph as a tree that hangs from the result. A shared node is spelt out once."""
    step = steps[position]
    share = f"   (gets {carried.removeprefix('← ')} from here)" if len(step.uses) > 1 else ""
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
