"""What a user can say about how a file is written."""

import codecs
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from clearfit.errors import InputError

_SEPARATOR_WORDS = {
    "\\t": "\t",
    "tab": "\t",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
    "space": " ",
}
_DECIMAL_WORDS = {"point": ".", "dot": ".", "comma": ","}
_NO_CODES = "none"


@dataclass(frozen=True)
class ReadOptions:
    """Each option is worked out from the file when it is ``None``."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    date_format: str | None = None
    # Cells that stand for gaps. With "none" among them, no further codes are looked for.
    missing: Sequence[str] | None = None
    keep_summaries: bool | None = None  # no row is left out as a total or the like

    def __post_init__(self) -> None:
        for name, words in (("separator", _SEPARATOR_WORDS), ("decimal", _DECIMAL_WORDS)):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, words.get(given.lower(), given))
        if (codes := self.missing) is not None:
            several = isinstance(codes, Iterable) and not isinstance(codes, str)
            spelled = tuple(str(code).strip() for code in (codes if several else [codes]))
            object.__setattr__(self, "missing", spelled or None)
        separator = self.separator
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise InputError(f"--separator takes one character or 'tab', not {separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if (self.skip_rows or 0) < 0:
            raise InputError(f"--skip-rows cannot be negative ({self.skip_rows}).")
        if self.date_format is not None and "%" not in self.date_format:
            raise InputError(
                f"--date-format takes a pattern such as %d/%m/%Y, not {self.date_format!r}."
            )
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(
                f"--encoding {self.encoding!r} is unknown. Common ones are cp1252 and utf-16."
            ) from None

    @property
    def gap_codes(self) -> list[str]:
        """The cells that the user declared to be gaps."""
        return [code for code in self.missing or () if code != _NO_CODES]

    @property
    def finds_codes(self) -> bool:
        return _NO_CODES not in (self.missing or ())

    def flags(self) -> list[str]:
        """The words that give these options to a command."""
        words = []
        for name, value in vars(self).items():
            flag = "--" + name.replace("_", "-")
            if name == "header" and value is not None:
                words.append(flag if value else "--no-header")
            elif name == "keep_summaries":
                words += [flag] * bool(value)
            elif value is not None:
                for one in value if name == "missing" else [value]:
                    words += [flag, str(one)]
        return words
