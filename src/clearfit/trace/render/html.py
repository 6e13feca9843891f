"""Blocks as HTML for notebooks and the playground."""

from collections.abc import Sequence

from clearfit.trace.blocks import Block, Equation, Equations, Graph, Heading, Paragraph, Table
from clearfit.trace.notation import as_html, prose_as_html
from clearfit.trace.render import drawing

# Colours are inherited or translucent, so that light and dark notebooks both work.
STYLE = """
.clearfit-trace { line-height: 1.5 }
.clearfit-trace .maths, .clearfit-trace .equations {
  font-family: "STIX Two Text", Cambria, "Times New Roman", serif; font-size: 1.1em }
.clearfit-trace .equations { display: grid; grid-template-columns: max-content 1fr;
  gap: .35em .3em; margin: .6em 0; align-items: baseline }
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
"""
PAGE_START = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>clearfit</title>
<body style="font-family: Helvetica, Arial, sans-serif; max-width: 64em; margin: 2em auto">
"""


def render(blocks: Sequence[Block]) -> str:
    return f"<style>{STYLE}</style>\n{unstyled(blocks)}"


def unstyled(blocks: Sequence[Block]) -> str:
    """The markup alone, for a page that already has `STYLE`."""
    return '<div class="clearfit-trace">\n{}\n</div>'.format("\n".join(map(_block, blocks)))


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level + 2}>{prose_as_html(text)}</h{level + 2}>"
        case Paragraph(text):
            return f"<p>{prose_as_html(text)}</p>"
        case Equations(lines):
            return f'<div class="equations">{"".join(map(_equation, lines))}</div>'
        case Table(header, rows):
            body = "".join(_row(row, "td") for row in rows)
            return f"<table><thead>{_row(header, 'th')}</thead><tbody>{body}</tbody></table>"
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
