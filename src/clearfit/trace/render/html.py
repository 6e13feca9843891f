"""Blocks as HTML for notebooks and the playground."""

from collections.abc import Sequence
from html import escape

from clearfit.trace.blocks import Block, Equation, Equations, Graph, Heading, Paragraph, Table
from clearfit.trace.notation import as_html, prose_as_html, prose_as_text
from clearfit.trace.render import drawing

# Colours are inherited or translucent, so that light and dark notebooks both work.
STYLE = """
.clearfit-trace { line-height: 1.5 }
.clearfit-trace .maths, .clearfit-trace .equations {
  font-family: "STIX Two Text", Cambria, "Times New Roman", serif; font-size: 1.1em }
.clearfit-trace .equations { display: grid; grid-template-columns: max-content minmax(0, 1fr);
  gap: .35em .3em; margin: .6em 0; align-items: baseline }
.clearfit-trace .equations > * { break-inside: avoid; overflow-wrap: anywhere }
.clearfit-trace .name { text-align: right }
.clearfit-trace .form { display: inline-block; margin-right: .3em }
.clearfit-trace .result { background: #0072b226; border-radius: .25em; padding: 0 .3em }
.clearfit-trace sub, .clearfit-trace sup { font-size: .7em; line-height: 1 }
.clearfit-trace .scripts { display: inline-flex; flex-direction: column-reverse;
  vertical-align: .55em; text-align: left }
.clearfit-trace .scripts > * { position: static }
.clearfit-trace table { border-collapse: collapse }
.clearfit-trace th, .clearfit-trace td { text-align: left; padding: .3em .8em;
  border-bottom: 1px solid #8884 }
.clearfit-trace figure { margin: 1em 0; overflow-x: auto }
@media (max-width: 30em) { .clearfit-trace th, .clearfit-trace td { padding: .3em .4em } }
@media print {
  .clearfit-trace figure { overflow: visible }
  .clearfit-trace svg { min-width: 0 !important; max-height: 22cm }
  .clearfit-trace svg, .clearfit-trace tr { break-inside: avoid }
  .clearfit-trace :is(h1, h2, h3, h4) { break-after: avoid }
}
"""
# A page of its own follows the reader's colour scheme. Turning the hues back keeps blue blue.
_PAGE_STYLE = """
:root { color-scheme: light dark }
body { font-family: Helvetica, Arial, sans-serif; max-width: 64em; margin: 1em auto;
  padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere }
h2 { font-size: 1.2em }
@media screen and (prefers-color-scheme: dark) { svg { filter: invert(.93) hue-rotate(180deg) } }
@media print { :root { color-scheme: light } body { margin: 0; padding: 0 } }
@page { margin: 16mm }
"""


def page(blocks: Sequence[Block]) -> str:
    """A whole file, named by its first heading."""
    title = next((block.text for block in blocks if isinstance(block, Heading)), "clearfit")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(prose_as_text(title))}</title>\n<style>{_PAGE_STYLE}{STYLE}</style>\n"
        f"{unstyled(blocks, top_heading=1)}\n"
    )


def render(blocks: Sequence[Block]) -> str:
    return f"<style>{STYLE}</style>\n{unstyled(blocks)}"


def unstyled(blocks: Sequence[Block], top_heading: int = 3) -> str:
    """The markup alone, for a page that already has `STYLE`."""
    body = "\n".join(_block(block, top_heading) for block in blocks)
    return f'<div class="clearfit-trace">\n{body}\n</div>'


def _block(block: Block, top_heading: int) -> str:
    match block:
        case Heading(text, level):
            tag = f"h{top_heading + level - 1}"
            return f"<{tag}>{prose_as_html(text)}</{tag}>"
        case Paragraph(text):
            return f"<p>{prose_as_html(text)}</p>"
        case Equations(lines):
            return f'<div class="equations">{"".join(map(_equation, lines))}</div>'
        case Table(header, rows):
            body = "".join(_row(row, "td") for row in rows)
            head = _row(header, "th")
            return f"<figure><table><thead>{head}</thead><tbody>{body}</tbody></table></figure>"
        case Graph():
            return f"<figure>{drawing.svg(block)}</figure>"


def _equation(equation: Equation) -> str:
    name, *forms = map(as_html, equation)
    if len(forms) > 1:
        forms[-1] = f'<b class="result">{forms[-1]}</b>'
    right = "".join(f'<span class="form">= {form}</span>' for form in forms)
    return f'<div class="name">{name}</div><div>{right}</div>'


def _row(cells: Sequence[str], tag: str) -> str:
    return f"<tr>{''.join(f'<{tag}>{prose_as_html(cell)}</{tag}>' for cell in cells)}</tr>"
