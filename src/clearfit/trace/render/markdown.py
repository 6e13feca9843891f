"""Blocks as Markdown."""

from collections.abc import Sequence

from clearfit.trace.blocks import Block, Equations, Graph, Heading, Paragraph, Table
from clearfit.trace.notation import prose_as_markdown
from clearfit.trace.render import drawing, latex


def render(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {prose_as_markdown(text)}"
        case Paragraph(text):
            return prose_as_markdown(text)
        case Equations(lines):
            return f"$$\n\\begin{{aligned}}\n{latex.aligned(lines)}\n\\end{{aligned}}\n$$"
        case Table(header, rows):
            return "\n".join(map(_row, [header, ["---"] * len(header), *rows]))
        case Graph():
            return f"```mermaid\n{drawing.mermaid(block)}\n```"


def _row(cells: Sequence[str]) -> str:
    # A bar would end the cell, even inside a formula.
    spelt = (prose_as_markdown(c).replace(r"\|", r"\Vert ").replace("|", r"\vert ") for c in cells)
    return f"| {' | '.join(spelt)} |"
