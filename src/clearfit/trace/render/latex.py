"""Blocks as LaTeX, in ASCII so that any engine reads it."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from clearfit.trace.blocks import Block, Equation, Equations, Graph, Heading, Paragraph, Table
from clearfit.trace.notation import as_latex, as_text, prose_as_latex
from clearfit.trace.render import drawing

PACKAGES = r"\usepackage{amsmath,graphicx,longtable,tikz}"
# About as many characters of formula as fit across a page.
LINE_LENGTH = 84


def render(blocks: Sequence[Block], standalone: bool) -> str:
    body = "\n\n".join(map(_block, blocks))
    if not standalone:
        return f"% Needs {PACKAGES}\n{body}\n"
    preamble = rf"""
        \documentclass{{article}}
        \usepackage[margin=2cm]{{geometry}}
        {PACKAGES}
        \allowdisplaybreaks
        \setlength{{\parindent}}{{0pt}}
        \setlength{{\parskip}}{{1ex}}
        \begin{{document}}"""
    return f"{textwrap.dedent(preamble).lstrip()}\n{body}\n\\end{{document}}\n"


def aligned(lines: Sequence[Equation]) -> str:
    """The rows of an `align` environment."""
    return " \\\\\n".join(row for line in lines for row in _rows(line))


def _rows(equation: Equation) -> Iterator[str]:
    """Break an equation before equals signs, and before plus signs if that is not enough."""
    start, *forms = equation
    pieces = [piece for form in forms for piece in _pieces(f" = {form}")]
    row = ""
    for piece in pieces:
        if row and len(as_text(row + piece)) > LINE_LENGTH:
            yield f"{as_latex(start)} &{as_latex(row)}"
            start = row = ""
        row += piece
    yield f"{as_latex(start)} &{as_latex(row)}"


def _pieces(form: str) -> list[str]:
    if len(as_text(form)) <= LINE_LENGTH:
        return [form]
    return re.split(r"(?= \+ )", form)


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"\\{'sub' * (level - 1)}section*{{{prose_as_latex(text)}}}"
        case Paragraph(text):
            return prose_as_latex(text)
        case Equations(lines):
            return f"\\begin{{align*}}\n{aligned(lines)}\n\\end{{align*}}"
        case Table(header, rows):
            titles, *cells = (
                " & ".join(map(prose_as_latex, row)) + r" \\" for row in [header, *rows]
            )
            opening = r"{\small\renewcommand{\arraystretch}{1.7}\begin{longtable}"
            opening += f"{{{'l' * len(header)}}}"
            return "\n".join([opening, titles, r"\hline", *cells, r"\end{longtable}}"])
        case Graph():
            return drawing.tikz(block)
