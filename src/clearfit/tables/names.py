"""Finding a column by the name that a user typed."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable

from clearfit.errors import InputError

_KEY_WORDS = {"id", "uuid", "guid", "key", "zip", "zipcode", "postcode", "sku"}
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha", "dob"}
_ROW_NUMBER = re.compile(
    r"unnamed\d*|index|idx|level0|row(id|num|number|no|names?)?|no|nr|sl?no|obs|instant|"
)
_MEASURE_WORD = re.compile(
    r"(t|time|second|minute|hour|day|week|month|quarter|year|period|step|cycle|epoch|age|temp"
    r"|temperature|dose|depth|height|length|distance|speed|size|weight|pressure|angle)s?"
)
_WORDS_IN_ID = re.compile(r"(paid|bid|aid|acid|valid|grid|solid|liquid|fluid|lipid|covid|mid)$")
_SERIAL_WORDS = {"no", "nr", "num", "number", "code", "ref", "serial", "account", "phone"}
_PERSON = re.compile(
    r"(first|last|full|given|family|sur|fore|user)?names?|(customer|client|patient|employee|student"
    r"|passenger|person|member|contact|owner|author|player|host|guest|applicant)(full)?(name)?"
)
_COUNT_WORDS = {"n", "num", "count", "counts", "visits", "claims", "days", "nights", "children"}
_CLASS_WORDS = {"class", "label", "type", "category", "code", "group", "cluster", "status", "id"}


def fold(name: object) -> str:
    """The name without its letter case, spacing and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def quoted(text: object) -> str:
    """A user's text, shortened and with control characters escaped, for a message."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Iterable[object], most: int = 12) -> str:
    """The first few names, quoted."""
    shown = [quoted(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def counted(count: int, noun: str) -> str:
    """'1 row', '2 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def match_names(wanted: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """Map each wanted name that is among ``names`` to its spelling there."""
    exact = set(names)
    found = {name: name for name in wanted if name in exact}
    if loose := [name for name in wanted if name not in exact]:
        spellings: dict[str, list[str]] = {}
        for name in names:
            if name not in found:
                spellings.setdefault(fold(name), []).append(name)
        for name in loose:
            candidates = spellings.get(fold(name), [])
            if len(candidates) > 1:
                raise InputError(f"{quoted(name)} could mean any of {listed(candidates)}.")
            if candidates:
                found[name] = candidates[0]
    return found


def find_name(wanted: str, names: Collection[str]) -> str:
    """The spelling of ``wanted`` among ``names``, or an error that suggests the nearest."""
    if found := match_names([wanted], names):
        return found[wanted]
    by_fold = {fold(name): name for name in names}
    nearest = difflib.get_close_matches(fold(wanted), by_fold, n=1)
    advice = f"The columns are {listed(names)}."
    if nearest:
        advice = f"Did you mean {quoted(by_fold[nearest[0]])}?"
    if len(names) == 1:
        advice += " If there should be more columns than this one, name the --separator."
    raise InputError(f"There is no column {quoted(wanted)}. {advice}")


def names_a_key(name: str) -> bool:
    """Whether a name such as ``store_id`` or ``PassengerId`` says that the values are labels."""
    words = _words(name)
    return bool(words) and (words[-1] in _KEY_WORDS or words[0] in ("id", "zip"))


def names_a_date(name: str) -> bool:
    """Whether this is a name such as ``OrderDate``, and not one such as ``sales_to_date``."""
    words = set(_words(name))
    return bool(words & _DATE_WORDS) and not words & {"to", "since", "id", "key"}


def names_a_birth(name: str) -> bool:
    return bool(re.search("birth|born|geburt|naissance|nacimiento", fold(name))) or (
        "dob" in _words(name)
    )


def hints_at_an_id(name: str) -> bool:
    """Whether this is a name such as ``PID`` or ``invoice_no``: a hint, and no proof."""
    last = "".join(_words(name)[-1:])
    return last in _SERIAL_WORDS or (last.endswith("id") and not _WORDS_IN_ID.search(last))


def may_name_people(name: str) -> bool:
    return bool(_PERSON.fullmatch(fold(name)))


def names_a_measure(name: str) -> bool:
    """Whether the name is that of a quantity which is often stepped through, such as ``week``."""
    return any(map(_MEASURE_WORD.fullmatch, _words(name)))


def names_a_count(name: str) -> bool:
    return bool(_COUNT_WORDS.intersection(_words(name))) or fold(name).startswith("numberof")


def names_a_class(name: str) -> bool:
    return bool(_CLASS_WORDS.intersection(_words(name)[-1:]))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def names_an_index(name: str) -> bool:
    """Whether this is what becomes of the nameless index of a frame that was saved."""
    return fold(name) in ("unnamed", "unnamed:0", "indexlevel0")


def names_a_row_number(name: str) -> bool:
    """Whether this is a name that programs and people give to a row number."""
    return bool(_ROW_NUMBER.fullmatch(re.sub(r"[#:.]", "", fold(name))))
