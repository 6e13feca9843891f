"""The formats that every trace offers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from rich.console import Console, ConsoleOptions, RenderableType

from clearfit.trace.blocks import Block, Graph
from clearfit.trace.render import drawing, html, latex, markdown, terminal


class Shown:
    """Gives text, Markdown, LaTeX and HTML to a class that can list its blocks."""

    def blocks(self) -> Sequence[Block]:
        raise NotImplementedError

    def to_text(self, width: int = 100) -> str:
        return terminal.plain_text(self.blocks(), width)

    def to_markdown(self) -> str:
        """Markdown with ``$…$`` formulas and Mermaid graphs, as GitHub and Jupyter draw them."""
        return markdown.render(self.blocks())

    def to_latex(self, standalone: bool = False) -> str:
        """LaTeX to paste into a document or, with `standalone`, a whole document."""
        return latex.render(self.blocks(), standalone)

    def to_html(self) -> str:
        """HTML that needs no script and no network."""
        return html.render(self.blocks())

    def to_file_text(self, format: Literal["text", "markdown", "latex", "html"]) -> str:
        """A whole file in one of the formats."""
        if format == "latex":
            return self.to_latex(standalone=True)
        if format == "html":
            return html.page(self.blocks())
        return self.to_markdown() if format == "markdown" else self.to_text() + "\n"

    def to_svg(self) -> str:
        """The graph or diagram alone."""
        for block in self.blocks():
            if isinstance(block, Graph):
                return drawing.svg(block)
        raise TypeError(f"This {type(self).__name__} has no diagram.")

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return self.to_text()

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        return terminal.renderables(self.blocks(), options.max_width)

    def _repr_html_(self) -> str:
        return self.to_html()


@dataclass(frozen=True, repr=False)
class Page(Shown):
    """Blocks with no numbers of their own to offer."""

    content: Sequence[Block]

    def blocks(self) -> Sequence[Block]:
        return self.content
