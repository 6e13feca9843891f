"""Blocks as terminal text."""

import io
import textwrap
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from clearfit.trace.blocks import Block, Equation, Equations, Graph, Heading, Paragraph, Table
from clearfit.trace.notation import as_text, prose_as_text


def plain_text(blocks: Sequence[Block], width: int) -> str:
    page = io.StringIO()
    console = Console(file=page, width=width, color_system=None, force_jupyter=False)
    for renderable in renderables(blocks, width):
        console.print(renderable)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def renderables(blocks: Sequence[Block], width: int) -> Iterator[RenderableType]:
    for position, block in enumerate(blocks):
        if position:
            yield Text()
        match block:
            case Heading(text, level):
                title = prose_as_text(text)
                rule = ("═" if level == 1 else "─") * min(len(title), width)
                yield Text.assemble((title, "bold"), "\n", (rule, "dim"))
            case Paragraph(text):
                yield Text(prose_as_text(text))
            case Equations(lines):
                yield from (_equation(line, width) for line in lines)
            case Table():
                yield _table(block)
            case Graph():
                yield Text("\n".join(f"  {as_text(line)}" for line in block.outline))


def _equation(equation: Equation, width: int) -> Text:
    """One line if that fits, or else a line for each equals sign."""
    name, *forms = map(as_text, equation)
    text = " = ".join([f"  {name}", *forms])
    if len(text) > width:
        margin = " " * (len(name) + 2)
        lines = [
            textwrap.fill(
                form, width, initial_indent=margin + " = ", subsequent_indent=margin + "   "
            )
            for form in forms
        ]
        text = f"  {name}" + "\n".join(lines)[len(margin) :]
    styled = Text(text)
    styled.stylize("bold", 0, len(name) + 2)
    if len(forms) > 1:
        styled.stylize("bold cyan", text.rindex("= ") + 2)
    return styled


def _table(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False)
    for title in table.header:
        drawn.add_column(Text(prose_as_text(title)), overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(prose_as_text(cell)) for cell in row))
    return drawn
