"""The slot of each row in an index step, as ONNX operators."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

import numpy as np
import polars as pl

from clearfit.formats.onnx.dates import calendar_part
from clearfit.formats.onnx.graph import Tensor, side_by_side
from clearfit.tables.encode.levels import Codes, Levels

# Up to here each level is compared in turn, with operators of the default domain. Beyond, that
# would be slow, and a hash table from ai.onnx.ml takes over.
_FEW_LEVELS = 500
_SPACE = r"[\s\p{Zs}]"
_LOOKALIKES = {" ": f"{_SPACE}+", "'": "['’‘]", '"': '["“”]', "-": "[-–—]"}
_NOT_FOUND = -2


def code_slots(step: Codes, values: Tensor) -> Tensor:
    part = values if step.part == "code" else calendar_part(values, step.part)
    slots = np.arange(len(step.keys))
    if len(slots) > _FEW_LEVELS:
        whole = part.equals(part.op("Floor")).choose(part, step.keys[0] - 1).cast(np.int64)
        found = whole.looked_up(step.keys.astype(np.int64), slots, step.other)
    elif len(slots):
        matches = part.equals(step.keys).cast(np.float64)
        found = (matches @ (slots[:, None] - step.other) + step.other).cast(np.int64)
    else:
        found = values.graph.constant(step.other, np.int64)
    return values.op("IsNaN", dtype=bool).choose(step.gap, found, np.int64).column(0)


def text_slots(step: Levels, text: Tensor) -> Tensor:
    texts = text.with_spare_row()
    distinct, _, positions = text.graph.node("Unique", [texts], [object, np.int64, np.int64])
    find = _by_patterns if len(step.keys) <= _FEW_LEVELS else _by_table
    return find(step, distinct).op("Gather", positions.without_spare_row())


def _by_patterns(step: Levels, texts: Tensor) -> Tensor:
    """Match the texts against a pattern for each slot, which takes in its spellings."""
    others, their_slots = step.spellings
    slot_of = dict(zip(others, their_slots.tolist(), strict=True))
    for own in (step.labels.head(len(step.keys)), step.keys):
        slot_of |= {text: slot for slot, text in enumerate(own)}
    patterns: dict[tuple[bool, bool, int], list[str]] = defaultdict(list)
    for text, slot in slot_of.items():
        # The last match wins. 07 is also a spelling of 7, but it may be a level itself.
        patterns[0 <= slot < len(step.keys), _is_padded(text), slot].append(text)
    slots = texts.graph.constant(step.other, np.int64)
    for (*_, slot), choices in sorted(patterns.items()):
        slots = matches_any(texts, choices).choose(slot, slots, np.int64)
    return slots


def matches_any(texts: Tensor, choices: Iterable[str]) -> Tensor:
    """Which texts are some spelling of one of the choices."""
    return texts.matches(f"(?i){_SPACE}*(?:{'|'.join(map(_pattern, choices))}){_SPACE}*")


def _is_padded(key: str) -> bool:
    return bool(re.fullmatch(r"0[0-9]+", key))


def _pattern(text: str) -> str:
    if re.fullmatch(r"-?[0-9]+", text):
        zeros = "0*" if text.isdecimal() and not _is_padded(text) else ""
        return f"{zeros}{text}(?:[.,]00?)?"
    forms = dict.fromkeys([text, unicodedata.normalize("NFD", text)])
    return "|".join("".join(map(_character, form)) for form in forms)


def _character(character: str) -> str:
    plain = character if character.isalnum() else rf"\x{{{ord(character):x}}}"
    return _LOOKALIKES.get(character, plain)


def _by_table(step: Levels, texts: Tensor) -> Tensor:
    """Tidy the texts as far as the operators can, and look them up among the usual spellings."""
    spellings, slots = _spellings(step)
    words = int(spellings.str.count_matches(" ").to_numpy().max()) + 1
    # Only the C locale, which knows the case of ASCII alone, is on every machine.
    lower = texts.op("StringNormalizer", case_change_action="LOWER", locale="C")
    # The first words of each text, one more than any level has, with a space between each two.
    first, *others = lower.reshape(-1, 1).split(words + 1)[0]
    tidy = reduce(lambda joined, word: joined.then(" ").then(word), others, first)
    is_whole = tidy.matches(r"0*[0-9]{1,15}(\.00?)? *")
    whole = is_whole.choose(tidy, "0", object).cast(np.float64).cast(np.int64).cast(object)
    both = side_by_side([tidy, is_whole.choose(whole.then(" " * words), tidy)])
    padded = spellings + pl.Series([" " * (words - n) for n in range(words)]).gather(
        spellings.str.count_matches(" ")
    )
    found = both.looked_up(padded.to_numpy(), slots, _NOT_FOUND)
    slot = found.column(0).equals(_NOT_FOUND).choose(found.column(1), found.column(0))
    return slot.equals(_NOT_FOUND).choose(step.other, slot, np.int64)


def _spellings(step: Levels) -> tuple[pl.Series, np.ndarray]:
    """Each level as stored, in capitals, with initials, and with its accents apart."""
    keys, (others, their_slots) = step.keys, step.spellings
    foreign = keys.str.contains(r"[^\x00-\x7f]|'").arg_true()
    some, labels = keys.gather(foreign), step.labels.gather(foreign)
    forms = [labels, some.str.to_uppercase(), some.str.to_titlecase(), some.str.normalize("NFD")]
    forms += [labels.str.normalize("NFD"), some.str.replace_all("'", "’")]
    capitals = [chr(letter) for letter in range(ord("A"), ord("Z") + 1)]
    variants = pl.concat(forms).str.replace_many(capitals, [c.lower() for c in capitals])
    table = pl.DataFrame(
        {
            "text": pl.concat([keys, variants.str.replace_all(" +", " "), others]),
            "slot": np.r_[: len(keys), np.tile(foreign, len(forms)), their_slots].astype(np.int64),
        }
    ).unique("text", keep="first", maintain_order=True)
    return table["text"], table["slot"].to_numpy()
