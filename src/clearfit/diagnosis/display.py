"""One table layout, drawn as plain text, for a terminal and for a notebook.

Every cell is treated as text, so that a column called ``<b>`` or ``[red]`` stays as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from io import StringIO
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Group


@dataclass(frozen=True)
class Layout:
    """A headline, a table and closing notes. Columns in ``figures`` are aligned to the right."""

    headline: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    figures: tuple[int, ...] = ()
    followed_by: Sequence["Displayed"] = ()


class Displayed:
    """Gives a record its printed, terminal and notebook forms from one ``layout``."""

    def layout(self) -> Layout:
        raise NotImplementedError

    def __rich__(self) -> "Group":
        from rich import box
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        layout = self.layout()
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for index, name in enumerate(layout.header):
            figure = index in layout.figures
            table.add_column(Text(name), justify="right" if figure else "left", overflow="fold")
        for row in layout.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        return Group(
            Text(printable(layout.headline), style="bold"),
            *([table] if layout.rows else []),
            *(Text(printable(note)) for note in layout.notes),
            *(Group(Text(), record) for record in layout.followed_by),
        )

    def __repr__(self) -> str:
        from rich.console import Console

        text = StringIO()
        Console(file=text, width=100, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines()).strip()

    def _repr_html_(self) -> str:
        layout = self.layout()

        def line(tag: str, cells: list[str]) -> str:
            sides = ["right" if index in layout.figures else "left" for index in range(len(cells))]
            return "".join(
                f'<{tag} style="text-align:{side};white-space:pre-line">{escape(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )

        body = "".join(f"<tr>{line('td', row)}</tr>" for row in layout.rows)
        table = f"<table><thead><tr>{line('th', layout.header)}</tr></thead>{body}</table>"
        notes = "".join(f"<p>{escape(note)}</p>" for note in layout.notes)
        # These two classes stop Jupyter from typesetting the text between dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{escape(layout.headline)}</b></p>{table if body else ''}{notes}</div>"
        ) + "".join(record._repr_html_() for record in layout.followed_by)


def printable(text: str) -> str:
    """Spell out control characters, which would otherwise steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def figure(value: float) -> str:
    """Three significant digits; whole numbers in the thousands are written out."""
    if 999.5 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.3g}".rstrip(".") if value else "0"


def listed(names: Sequence[str | int], most: int = 6) -> str:
    """Column names as part of a sentence."""
    words = [f"'{name}'" if isinstance(name, str) else f"column {name}" for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:].removesuffix(".") + "."
