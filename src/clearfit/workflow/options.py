"""The options of a table job, checked once, under the same names in Python and in a shell."""

import dataclasses
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, TypedDict

import numpy as np

from clearfit.errors import InputError
from clearfit.evaluation.objectives import VARIANCE_POWERS
from clearfit.learners.registry import MODELS
from clearfit.tables import ReadOptions

# A path, or a pandas, Polars or Dask frame, or a mapping of columns. None of those libraries is
# imported for the sake of its type.
Source = object
Names = Sequence[str] | str | None

_CHOICES = {
    "model": MODELS,
    "task": (None, "regression", "classification"),
    "loss": ("auto", *VARIANCE_POWERS),
}
_COLUMN_LISTS = ("drop", "keep", "categorical", "numeric", "text")
_READING = [option.name for option in dataclasses.fields(ReadOptions) if option.default is None]


class ReadKeywords(TypedDict, total=False):
    """How a file is written. What is not said is worked out from the file."""

    header: bool | None
    no_header: bool
    separator: str | None
    decimal: str | None
    skip_rows: int | None
    sheet: str | int | None
    encoding: str | None
    date_format: str | None
    missing: Sequence[str | float] | str | float | None
    keep_summaries: bool | None


class TableKeywords(ReadKeywords, total=False):
    """What there is to learn, and from which columns."""

    task: str | None
    drop: Names
    keep: Names
    categorical: Names
    numeric: Names
    text: Names
    degree: int
    log_target: bool
    loss: str
    weight: str | None
    exposure: str | None
    positive: str | float | None
    seed: int
    time: str | None
    group: str | None
    scheduler: str | None
    memory: float | None


class FitKeywords(TableKeywords, total=False):
    model: str
    test: Source
    test_size: float
    refit: bool


@dataclass(frozen=True)
class Options:
    model: str = "auto"
    task: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    text: Sequence[str] = ()
    degree: int = 1
    log_target: bool = False
    loss: str = "auto"
    weight: str | None = None
    exposure: str | None = None
    positive: str | None = None
    seed: int = 0
    test: Source = None
    test_size: float = 0.2
    refit: bool = True
    time: str | None = None
    group: str | None = None
    scheduler: str | None = None
    memory: float | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                named = [choice for choice in choices if choice]
                raise InputError(
                    f"--{name} must be one of {', '.join(named)}; got {value!r}."
                    + _suggestion(value, named)
                )
        if not (isinstance(self.test_size, Real) and 0 < self.test_size < 1):
            raise InputError(
                f"--test-size is a share between 0 and 1, such as 0.2; got {self.test_size!r}."
            )
        if self.memory is not None and not (isinstance(self.memory, Real) and self.memory > 0):
            raise InputError(f"--memory is a number of gigabytes above 0; got {self.memory!r}.")
        if not (isinstance(self.degree, Integral) and self.degree >= 1):
            raise InputError(f"--degree must be a whole number, 1 or more; got {self.degree!r}.")
        if not (isinstance(self.seed, Integral) and 0 <= self.seed < 2**32):
            raise InputError(
                f"--seed must be a whole number from 0 to {2**32 - 1}; got {self.seed!r}."
            )
        if self.log_target and self.loss not in ("auto", "squared"):
            raise InputError(f"--loss {self.loss} has a log link already. Leave out --log-target.")

    @classmethod
    def from_keywords(cls, **keywords: Any) -> "Options":
        """Options from a user's flat keywords. None leaves an option at its default."""
        own = [option.name for option in dataclasses.fields(cls) if option.name != "reading"]
        others = {name: value for name, value in keywords.items() if name not in own}
        reading = reading_options(others, also_known=own)
        given = {name: keywords[name] for name in own if keywords.get(name) is not None}
        for name in given.keys() & _COLUMN_LISTS:
            columns = [given[name]] if isinstance(given[name], str | int) else given[name]
            given[name] = tuple(map(str, columns))
        for name in given.keys() & _CHOICES:
            given[name] = str(given[name]).lower().replace("_", "-")
        for name in given.keys() & {"weight", "exposure", "time", "group", "positive"}:
            if not isinstance(given[name], str | Real | np.bool):
                raise InputError(f"{name} takes a name, not a {type(given[name]).__name__}.")
            given[name] = str(given[name])
        return cls(**given, reading=reading)

    @property
    def roles(self) -> dict[str, str]:
        """The columns that have a part to play other than that of a feature, by option."""
        names = ("weight", "exposure", "time", "group")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def command(self, data: Source, target: str) -> str:
        """The shell command that repeats a fit with these options."""
        words = ["clearfit", "fit", source_name(data), "--target", target]
        defaults = vars(Options())
        for name, value in vars(self).items():
            flag = "--" + name.replace("_", "-")
            if name == "reading" or value is None:
                continue
            if name == "test":
                words += [flag, source_name(value)]
            elif name in _COLUMN_LISTS:
                words += [word for column in value for word in (flag, column)]
            elif value != defaults[name] and isinstance(value, bool):
                words.append(flag if value else f"--no-{name}")
            elif value != defaults[name]:
                words += [flag, str(value)]
        return shlex.join([*words, *self.reading.flags()])


def reading_options(keywords: Mapping[str, Any], also_known: Sequence[str] = ()) -> ReadOptions:
    """How to read a file, from a user's keywords. `no_header=True` is `header=False`."""
    known = [*_READING, "no_header"]
    for name in keywords.keys() - known:
        raise TypeError(f"Unknown option {name!r}.{_suggestion(name, [*known, *also_known])}")
    given = {name: value for name, value in keywords.items() if name in _READING}
    if keywords.get("no_header"):
        given["header"] = False
    return ReadOptions(**given)


def source_name(data: Source) -> str:
    """A path as the user gave it. A frame has no name, so it gets a placeholder."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) else "DATA"


def _suggestion(word: str, choices: Sequence[str]) -> str:
    return "".join(f" Did you mean {near!r}?" for near in get_close_matches(word, choices, n=1))
