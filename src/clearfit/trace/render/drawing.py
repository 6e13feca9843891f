"""A graph as SVG, TikZ and Mermaid."""

from collections import defaultdict
from collections.abc import Iterator
from html import escape
from itertools import pairwise
from typing import NamedTuple

from clearfit.trace.blocks import LINE_HEIGHT, Edge, Graph, Point, Vertex, text_width
from clearfit.trace.notation import as_latex, as_text

# Blue and vermilion stay apart under every common kind of colour blindness.
COLOURS = {"plain": "6B7280", "positive": "0072B2", "negative": "C24E00", "backward": "C24E00"}
MARGIN = 14
# A graph wider than its place on a screen shrinks this far, and then scrolls.
SMALLEST_SCALE = 0.62
PAGE_CENTIMETRES = (16.0, 20.0)
CENTIMETRES_PER_PIXEL = 0.024


class _Route(NamedTuple):
    """An edge as cubic Bézier curves from `start`: two control points and an end for each."""

    edge: Edge
    start: Point
    curves: list[tuple[Point, Point, Point]]
    label_centre: Point


def svg(graph: Graph) -> str:
    routes = list(_routes(graph))
    left, top, width, height = _bounds(graph)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width:.0f}" '
        f'height="{height:.0f}" viewBox="{left:.0f} {top:.0f} {width:.0f} {height:.0f}" '
        f'style="max-width: 100%; min-width: {SMALLEST_SCALE * width:.0f}px; height: auto" '
        'font-family="Helvetica, Arial, sans-serif" font-size="12" text-anchor="middle">',
        f"<title>{escape(chr(10).join(map(as_text, graph.outline)))}</title>",
        f'<rect x="{left:.0f}" y="{top:.0f}" width="100%" height="100%" rx="8" fill="#fff"/>',
        *map(_svg_edge, routes),
        *(_svg_label(route) for route in routes if route.edge.label),
        *(part for vertex in graph.vertices for part in _svg_vertex(vertex, graph.box)),
        "</svg>",
    ]
    return "\n".join(parts)


def tikz(graph: Graph) -> str:
    size = _bounds(graph)[2:]
    unit = min(
        CENTIMETRES_PER_PIXEL, *(page / s for page, s in zip(PAGE_CENTIMETRES, size, strict=True))
    )
    lines = [
        r"\begin{center}",
        *(rf"\definecolor{{{tone}}}{{HTML}}{{{colour}}}" for tone, colour in COLOURS.items()),
        rf"\begin{{tikzpicture}}[x={unit:.5f}cm, y=-{unit:.5f}cm, font=\footnotesize, "
        r"every "
        rf"node/.style={{align=center, inner sep=1pt, scale={unit / CENTIMETRES_PER_PIXEL:.3f}}}]",
    ]
    routes = list(_routes(graph))
    for edge, start, curves, _ in routes:
        path = f"({_pair(start)})" + "".join(
            " .. controls ({}) and ({}) .. ({})".format(*map(_pair, curve)) for curve in curves
        )
        lines.append(rf"\draw[{_line_tone(edge)}, line width={edge.thickness / 2:.2f}pt] {path};")
    for edge, _, _, centre in routes:
        if label := as_latex(edge.label):
            lines.append(
                rf"\node[fill=white, text={edge.tone}] at ({_pair(centre)}) {{${label}$}};"
            )
    width, height = (side * CENTIMETRES_PER_PIXEL for side in graph.box)
    style = f"draw, rounded corners, minimum width={width:.2f}cm, minimum height={height:.2f}cm"
    for vertex in graph.vertices:
        text = r" \\ ".join(
            rf"\textcolor{{{tone or 'black'}}}{{${as_latex(line)}$}}"
            for line, tone in _lines(vertex)
        )
        lines.append(rf"\node[{style}] at ({_pair(vertex.centre)}) {{{text}}};")
    return "\n".join([*lines, r"\end{tikzpicture}", r"\end{center}"])


def mermaid(graph: Graph) -> str:
    lines = [f"flowchart {'TD' if graph.downward else 'LR'}"]
    for index, vertex in enumerate(graph.vertices):
        text = "<br/>".join(as_text(line) for line, _ in _lines(vertex))
        lines.append(f'  n{index}("{text}")')
    for edge in graph.edges:
        label = f'|"{as_text(edge.label)}"|' if edge.label else ""
        lines.append(f"  n{edge.source} -->{label} n{edge.target}")
    return "\n".join(lines)


def _lines(vertex: Vertex) -> list[tuple[str, str]]:
    lines = [(vertex.name, ""), (vertex.forward, "positive"), (vertex.backward, "backward")]
    return [(line, tone) for line, tone in lines if line]


def _line_tone(edge: Edge) -> str:
    return "plain" if edge.tone == "backward" else edge.tone


def _bounds(graph: Graph) -> tuple[float, float, float, float]:
    points = [vertex.centre for vertex in graph.vertices]
    xs, ys = zip(*points, *(point for edge in graph.edges for point in edge.waypoints), strict=True)
    across, down = (side / 2 + MARGIN for side in graph.box)
    return (
        min(xs) - across,
        min(ys) - down,
        max(xs) - min(xs) + 2 * across,
        max(ys) - min(ys) + 2 * down,
    )


def _routes(graph: Graph) -> Iterator[_Route]:
    """Each labelled edge has its own port on a box, and runs straight from there under its label.

    Edges bend only between those straight runs, so none passes through another's label. Points
    are worked out as (along the flow, across it).
    """

    def turned(point: Point) -> Point:
        return (point[1], point[0]) if graph.downward else point

    length, breadth = turned(graph.box)
    run = LINE_HEIGHT if graph.downward else text_width(edge.label for edge in graph.edges)
    centres = [turned(vertex.centre) for vertex in graph.vertices]
    stops = [[centres[e.source], *map(turned, e.waypoints), centres[e.target]] for e in graph.edges]
    # In the order in which they come, the edges at one end of a box do not cross each other.
    ports: dict[tuple[str, int], list[tuple[float, int]]] = defaultdict(list)
    for index, (edge, way) in enumerate(zip(graph.edges, stops, strict=True)):
        ports["source", edge.source].append((way[1][1], index))
        ports["target", edge.target].append((way[-2][1], index))
    for index, (edge, way) in enumerate(zip(graph.edges, stops, strict=True)):
        at_source = edge.label_at == "source"
        if edge.label:
            shared = sorted(ports[edge.label_at, edge.source if at_source else edge.target])
            share = ([other for _, other in shared].index(index) + 0.5) / len(shared)
            end = 0 if at_source else -1
            way[end] = way[end][0], way[end][1] + (share - 0.5) * breadth
        # Unlabelled edges keep clear of labels too. A dense layer has none, and needs the room.
        straight = run if edge.label or edge.tone == "backward" else 0
        points: list[Point] = []
        for (u0, v0), (u1, v1) in pairwise(way):
            out, into = u0 + length / 2, u1 - length / 2
            bend = (out + straight, v0) if at_source else (into - straight, v1)
            points += [(out, v0), bend, (into, v1)]
        curves = [
            (turned(((u0 + u1) / 2, v0)), turned(((u0 + u1) / 2, v1)), turned((u1, v1)))
            for (u0, v0), (u1, v1) in pairwise(points)
        ]
        (u0, v), (u1, _) = points[:2] if at_source else points[-2:]
        yield _Route(edge, turned(points[0]), curves, turned(((u0 + u1) / 2, v)))


def _pair(point: Point) -> str:
    return f"{point[0]:.0f},{point[1]:.0f}"


def _svg_edge(route: _Route) -> str:
    curves = " ".join(f"C{' '.join(map(_pair, curve))}" for curve in route.curves)
    return (
        f'<path d="M{_pair(route.start)} {curves}" fill="none" opacity=".7" '
        f'stroke="#{COLOURS[_line_tone(route.edge)]}" stroke-width="{route.edge.thickness:.1f}"/>'
    )


def _svg_label(route: _Route) -> str:
    edge, (x, y) = route.edge, route.label_centre
    width = text_width([edge.label]) - 6
    place = f'x="{x - width / 2:.0f}" y="{y - 7:.0f}" width="{width:.0f}" height="14"'
    text = _svg_text((x, y), edge.label, f'fill="#{COLOURS[edge.tone]}"')
    return f'<rect {place} fill="#fff"/>{text}'


def _svg_vertex(vertex: Vertex, box: Point) -> Iterator[str]:
    (x, y), (width, height) = vertex.centre, box
    yield (
        f'<rect x="{x - width / 2:.0f}" y="{y - height / 2:.0f}" width="{width:.0f}" '
        f'height="{height:.0f}" rx="10" fill="{"#e8f2f9" if vertex.is_input else "#f7f7f8"}" '
        'stroke="#9ca3af"/>'
    )
    lines = _lines(vertex)
    for index, (line, tone) in enumerate(lines):
        style = f'fill="#{COLOURS[tone]}"' if tone else 'fill="#111827" font-weight="bold"'
        yield _svg_text((x, y + (index - (len(lines) - 1) / 2) * LINE_HEIGHT), line, style)


def _svg_text(centre: Point, formula: str, style: str) -> str:
    x, y = centre
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" {style}>{escape(as_text(formula))}</text>'
