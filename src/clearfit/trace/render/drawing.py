"""A graph as SVG, TikZ and Mermaid."""

from collections.abc import Iterator
from html import escape
from itertools import pairwise

from clearfit.trace.blocks import LETTER_WIDTH, Edge, Graph, Point, Vertex
from clearfit.trace.notation import as_latex, as_text

# Blue and vermilion stay apart under every common kind of colour blindness.
COLOURS = {"plain": "6B7280", "positive": "0072B2", "negative": "C24E00", "backward": "C24E00"}
MARGIN = 14
LINE_HEIGHT = 16
# How far along its edge a label sits. Edges that cross do so halfway.
LABEL_POSITION = 0.3
# A graph wider than its place shrinks this far, and then scrolls.
SMALLEST_SCALE = 0.7
PAGE_CENTIMETRES = (16.0, 20.0)
CENTIMETRES_PER_PIXEL = 0.024


def svg(graph: Graph) -> str:
    left, top, width, height = _bounds(graph)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width:.0f}" '
        f'height="{height:.0f}" viewBox="{left:.0f} {top:.0f} {width:.0f} {height:.0f}" '
        f'style="max-width: 100%; min-width: {SMALLEST_SCALE * width:.0f}px; height: auto" '
        'font-family="Helvetica, Arial, sans-serif" font-size="12" text-anchor="middle">',
        f"<title>{escape(chr(10).join(map(as_text, graph.outline)))}</title>",
        f'<rect x="{left:.0f}" y="{top:.0f}" width="100%" height="100%" rx="8" fill="#fff"/>',
        *(_svg_edge(graph, edge) for edge in graph.edges),
        *(_svg_label(graph, edge) for edge in graph.edges if edge.label),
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
    for edge in graph.edges:
        route = _route(graph, edge)
        path = " to[out=0, in=180] ".join(f"({x:.0f},{y:.0f})" for x, y in route)
        lines.append(rf"\draw[{_line_tone(edge)}, line width={edge.thickness / 2:.2f}pt] {path};")
    for edge in graph.edges:
        if edge.label:
            x, y = _label_point(graph, edge)
            label = as_latex(edge.label)
            lines.append(
                rf"\node[fill=white, text={edge.tone}] at ({x:.0f},{y:.0f}) {{${label}$}};"
            )
    width, height = (side * CENTIMETRES_PER_PIXEL for side in graph.box)
    style = f"draw, rounded corners, minimum width={width:.2f}cm, minimum height={height:.2f}cm"
    for vertex in graph.vertices:
        text = r" \\ ".join(
            rf"\textcolor{{{tone or 'black'}}}{{${as_latex(line)}$}}"
            for line, tone in _lines(vertex)
        )
        x, y = vertex.centre
        lines.append(rf"\node[{style}] at ({x:.0f},{y:.0f}) {{{text}}};")
    return "\n".join([*lines, r"\end{tikzpicture}", r"\end{center}"])


def mermaid(graph: Graph) -> str:
    lines = ["flowchart LR"]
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


def _route(graph: Graph, edge: Edge) -> list[Point]:
    """From the side of one box to the side of the other, level across each column between."""
    half = graph.box[0] / 2
    centres = [
        graph.vertices[edge.source].centre,
        *edge.waypoints,
        graph.vertices[edge.target].centre,
    ]
    return [(x + side, y) for x, y in centres for side in (-half, half)][1:-1]


def _label_point(graph: Graph, edge: Edge) -> Point:
    if edge.waypoints:
        return edge.waypoints[0]
    (x0, y0), (x1, y1) = _route(graph, edge)[:2]
    t = 0.5 if edge.tone == "backward" else LABEL_POSITION
    # The curve of `_svg_edge`, whose two control points lie halfway across.
    return x0 + (x1 - x0) * (1.5 * t * (1 - t) + t**3), y0 + (y1 - y0) * t * t * (3 - 2 * t)


def _svg_edge(graph: Graph, edge: Edge) -> str:
    route = _route(graph, edge)
    curves = " ".join(
        f"C{(x0 + x1) / 2:.0f} {y0:.0f} {(x0 + x1) / 2:.0f} {y1:.0f} {x1:.0f} {y1:.0f}"
        for (x0, y0), (x1, y1) in pairwise(route)
    )
    return (
        f'<path d="M{route[0][0]:.0f} {route[0][1]:.0f} {curves}" fill="none" opacity=".7" '
        f'stroke="#{COLOURS[_line_tone(edge)]}" stroke-width="{edge.thickness:.1f}"/>'
    )


def _svg_label(graph: Graph, edge: Edge) -> str:
    x, y = _label_point(graph, edge)
    width = 6 + LETTER_WIDTH * len(as_text(edge.label))
    place = f'x="{x - width / 2:.0f}" y="{y - 7:.0f}" width="{width:.0f}" height="14"'
    return f'<rect {place} fill="#fff"/>' + _svg_text(
        (x, y), edge.label, f'fill="#{COLOURS[edge.tone]}"'
    )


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
