"""Free text's TF-IDF as ONNX operators, with the tokenizer that ONNX Runtime adds to them.

ONNX can neither normalise a text nor, without a locale, lower its case. So each word is cut into
characters, a table numbers them as their normal forms, and the rest is done on those numbers.
"""

import unicodedata
from functools import cache
from itertools import accumulate, chain

import numpy as np
import polars as pl

from clearfit.formats.onnx.graph import Tensor
from clearfit.tables.columns.levels import level_keys
from clearfit.tables.encode.terms import LONGEST_WORD, WORD, Terms, word_pattern
from clearfit.tables.names import quoted

# RE2 takes only ASCII for \s.
_RAW_WORD = word_pattern(space=r"\s\x0b\x{85}\p{Z}", apostrophe="['’‘＇]")
# Accents, voicing marks and Hangul letters that merge with the character before them.
_MERGING = r"\x{300}-\x{36f}\x{3099}\x{309a}\x{1161}-\x{11c2}"
_LAST_CASED = 0x1FFFF
_MOST_ELLIPSES = 8
_BLANK, _UNKNOWN = 0, 1


def term_weights(step: Terms, text: Tensor) -> Tensor:
    """What `step.entries` gives, dense and in float32."""
    text = _with_dots(text.with_spare_row("x"))
    normal, unusual = _normal_forms()
    is_usual = text.matches(f"[^{unusual}{_MERGING}]*")
    zero = is_usual.required(f"Column {quoted(step.column)} needs its text in Unicode's NFKC form")
    alphabet = sorted(set("".join(step.terms)) - {" "})
    number = {" ": _BLANK} | {letter: code for code, letter in enumerate(alphabet, _UNKNOWN + 1)}
    raw = number | {"": _BLANK, "Σ": _UNKNOWN}
    raw |= {letter: number[form] for letter, form in normal.items() if form in number}
    letters = _tokens(_tokens(text.reshape(-1), tokenexp=_RAW_WORD), separators=[""])
    codes = letters.looked_up(np.array(list(raw), object), np.array(list(raw.values())), _UNKNOWN)
    count = _count_words if step.unit == "word" else _count_pieces
    counts = count(step.terms.to_list(), codes, number) + zero.cast(np.float32)
    weights = (counts.op("Max", 1).op("Log") + 1) * counts.op("Sign") * step.idf
    lengths = (weights * weights).row_sums().op("Sqrt").op("Max", np.finfo(np.float32).tiny)
    return (weights / lengths).without_spare_row()


def _tokens(texts: Tensor, **rule: str | list[str]) -> Tensor:
    """The texts cut up along a new last axis, which is padded with ""."""
    return texts.op("Tokenizer", domain="com.microsoft", mark=0, mincharnum=1, pad_value="", **rule)


def _with_dots(text: Tensor) -> Tensor:
    """The ellipsis is the one common character whose normal form has several."""
    pieces, counts = text.split(_MOST_ELLIPSES + 1, delimiter="…", maxsplit=_MOST_ELLIPSES)
    joined = pieces[0]
    for position, piece in enumerate(pieces[1:], 1):
        joined = joined.then((counts > position).choose("...", "", object)).then(piece)
    return joined


@cache
def _normal_forms() -> tuple[dict[str, str], str]:
    """The characters that become one other of their class, and a pattern of the other changers."""
    every = (chr(code) for code in range(_LAST_CASED))
    changing = [c for c in every if unicodedata.normalize("NFKC", c).lower() != c]
    changing = [c for c in [*changing, *"’‘“”–—"] if not c.isspace()]
    forms = pl.Series(level_keys(changing))
    before, after = (
        ("a" + texts + "a").str.count_matches(pattern)
        for texts, pattern in ((pl.Series(changing), _RAW_WORD), (forms, WORD))
    )
    plain = ((forms.str.len_chars() == 1) & (before == after)).to_list()
    each = list(zip(changing, forms, plain, strict=True))
    # The lower case of Σ depends on its place in the word.
    unusual = "".join(rf"\x{{{ord(c):x}}}" for c, _, is_plain in each if not is_plain or c == "Σ")
    return {c: form for c, form, is_plain in each if is_plain}, unusual


def _count_words(terms: list[str], codes: Tensor, number: dict[str, int]) -> Tensor:
    """A word is known by a random linear hash of its characters, which has 40 bits or more."""
    words = sorted({word for term in terms for word in term.split(" ")})
    factors = np.random.default_rng(0).integers(2**40, size=max(map(len, words)) + 1)
    hashes = [int(factors[: len(word)] @ [number[c] for c in word]) for word in words]
    codes = codes.head(len(factors), axis=2)
    used = codes.like(factors).op("Slice", [0], codes.op("Shape", start=2))
    found = (codes @ used).looked_up(np.array(hashes), np.arange(len(words)), -1)
    position = {word: place for place, word in enumerate(words)}
    return _count_runs(found, [[position[word] for word in term.split(" ")] for term in terms])


def _count_pieces(terms: list[str], codes: Tensor, number: dict[str, int]) -> Tensor:
    """With a blank on each side of every word, no known piece runs from one into the next."""
    spaced = codes.head(LONGEST_WORD, axis=2).op("Pad", [0, 0, 1, 0, 0, 1])
    return _count_runs(spaced.op("Flatten"), [[number[c] for c in term] for term in terms])


def _count_runs(sequences: Tensor, runs: list[list[int]]) -> Tensor:
    """How often each row holds each run of numbers."""
    longest = max(map(len, runs))
    order = sorted(range(len(runs)), key=lambda place: len(runs[place]))
    totals = np.bincount([len(run) for run in runs]) * np.arange(longest + 1)
    return sequences.op(
        "TfIdfVectorizer",
        dtype=np.float32,
        mode="TF",
        min_gram_length=len(runs[order[0]]),
        max_gram_length=longest,
        max_skip_count=0,
        ngram_counts=list(accumulate(totals[:-1].tolist())),
        ngram_indexes=order,
        pool_int64s=list(chain.from_iterable(runs[place] for place in order)),
    )
