"""One notation for formulas, and its spelling as plain text, LaTeX and HTML.

A formula is Unicode text in which ``_{…}`` is a subscript and ``^{…}`` a superscript. In prose,
formulas stand between dollar signs.
"""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np

DIGITS = 6
# A wider layer is drawn and written out only this far.
MAX_NEURONS = 8
GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"

_INNERMOST_SCRIPT = re.compile(r"([_^])\{([^{}]*)\}")
_SMALL = {
    "_": dict(zip("0123456789+−,ijk", "₀₁₂₃₄₅₆₇₈₉₊₋,ᵢⱼₖ", strict=True)),
    "^": dict(zip("0123456789+−()Tl", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ᵀˡ", strict=True)),
}
# Two letters or more make a name, set upright. An underscore before a brace is a subscript.
_WORD = re.compile(r"[A-Za-z](?:[A-Za-z0-9]|_(?!\{))+")
_PLAIN_UNDERSCORE = re.compile(r"_(?!\{)")
_SPACE_BETWEEN_WORDS = re.compile(r"(?<=\w) (?=\w)")
_LATEX_SIGNS = str.maketrans(
    {
        letter: "\\{} ".format(
            (str.lower if letter.islower() else str.capitalize)(
                unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
            )
        )
        for letter in GREEK
    }
    | {
        "−": "-",
        "·": r"\cdot ",
        "×": r"\times ",
        "∂": r"\partial ",
        "½": r"\tfrac12 ",
        "ŷ": r"\hat y",
        "′": "'",
        "←": r"\leftarrow ",
        "↑": r"\uparrow ",
        "…": r"\dots ",
        "≤": r"\le ",
        "≥": r"\ge ",
        "∞": r"\infty ",
        "‖": r"\|",
        "∑": r"\textstyle\sum ",
        "⊙": r"\odot ",
    }
)
_LATEX_PROSE = str.maketrans(
    {sign: "\\" + sign for sign in "&%#_{}"} | {"×": r"$\times$", "…": r"\dots{}", "−": "$-$"}
)


def rounded(value: float, digits: int) -> str:
    """`value` to `digits` significant digits, as Python writes it."""
    return f"{value + 0.0:.{digits}g}"


def number(value: float, digits: int = DIGITS) -> str:
    """The `rounded` value in this notation."""
    mantissa, _, exponent = rounded(value, digits).partition("e")
    text = f"{mantissa}×10^{{{int(exponent)}}}" if exponent else mantissa
    return text.replace("-", "−").replace("inf", "∞")


def factor(value: float, digits: int = DIGITS) -> str:
    """A number that can stand beside any operator: bracketed unless it is plain."""
    text = number(value, digits)
    return f"({text})" if "−" in text or "×" in text else text


def shortened(terms: Iterable[str], count: int, separator: str = " + ") -> str:
    """`terms` joined, with an ellipsis if they are fewer than the `count` that exist."""
    terms = list(terms)
    return separator.join(terms if len(terms) == count else [*terms, "…"])


def vector(values: np.ndarray) -> str:
    """The first of the numbers in brackets, or a single number bare."""
    text = shortened(map(number, values[:MAX_NEURONS]), len(values), ", ")
    return f"({text})" if len(values) > 1 else text


def as_text(formula: str) -> str:
    def shrink(match: re.Match[str]) -> str:
        kind, script = match.groups()
        if set(script) <= _SMALL[kind].keys():
            return "".join(_SMALL[kind][letter] for letter in script)
        return kind + (script if script.isalnum() else f"({script})")

    return _replace_scripts(formula, shrink)


def as_latex(formula: str) -> str:
    formula = _WORD.sub(r"\\mathrm{\g<0>}", _SPACE_BETWEEN_WORDS.sub("~", formula))
    return _PLAIN_UNDERSCORE.sub(r"\\_", formula).translate(_LATEX_SIGNS).strip()


def as_html(formula: str) -> str:
    def tagged(match: re.Match[str]) -> str:
        tag = "sub" if match[1] == "_" else "sup"
        return f"<{tag}>{match[2]}</{tag}>"

    slanted = re.sub(r"(?<![\w&])([A-Za-zŷ])(?![^\W_]|_[^{])", r"<i>\1</i>", html.escape(formula))
    return re.sub(
        r"<sub>((?:[^<]|</?i>)*)</sub><sup>((?:[^<]|</?i>)*)</sup>",
        r'<span class="scripts"><sub>\1</sub><sup>\2</sup></span>',
        _replace_scripts(slanted, tagged),
    )


def prose_as_text(prose: str) -> str:
    return _spell(prose, str, as_text)


def prose_as_markdown(prose: str) -> str:
    return _spell(prose, str, lambda formula: f"${as_latex(formula)}$")


def prose_as_latex(prose: str) -> str:
    return _spell(
        prose, lambda words: words.translate(_LATEX_PROSE), lambda formula: f"${as_latex(formula)}$"
    )


def prose_as_html(prose: str) -> str:
    return _spell(prose, html.escape, lambda text: f'<span class="maths">{as_html(text)}</span>')


def _spell(prose: str, words: Callable[[str], str], formula: Callable[[str], str]) -> str:
    return "".join((formula if i % 2 else words)(part) for i, part in enumerate(prose.split("$")))


def _replace_scripts(formula: str, replacement: Callable[[re.Match[str]], str]) -> str:
    replaced = 1
    while replaced:
        formula, replaced = _INNERMOST_SCRIPT.subn(replacement, formula)
    return formula
