"""The options of a table job, checked once, under the same names in Python and in a shell."""

import dataclasses
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

from clearfit.errors import InputError
from clearfit.tables import ReadOptions

MODELS = ("auto", "linear", "ridge", "lasso", "elastic-net", "logistic", "perceptron", "sgd", "mlp")
TASKS = ("regression", "classification")

_COLUMN_LISTS = ("drop", "keep", "categorical", "numeric")
_READING = [option.name for option in dataclasses.fields(ReadOptions) if option.default is None]


@dataclass(frozen=True)
class Options:
    model: str = "auto"
    task: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    degree: int = 1
    log_target: bool = False
    seed: int = 0
    test: Any = None
    test_size: float = 0.2
    time: str | None = None
    group: str | None = None
    scheduler: str | None = None
    memory: float | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        _require_one_of("--model", self.model, MODELS)
        if self.task is not None:
            _require_one_of("--task", self.task, TASKS)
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
        for name in given.keys() & {"model", "task"}:
            given[name] = str(given[name]).lower().replace("_", "-")
        return cls(**given, reading=reading)

    def command(self, data: Any, target: str) -> str:
        """The shell command that repeats a fit with these options."""
        words = ["clearfit", "fit", source_name(data), "--target", target]
        defaults = {**vars(Options()), **vars(ReadOptions())}
        for name, value in {**vars(self), **vars(self.reading)}.items():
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
        return shlex.join(words)


def reading_options(keywords: dict[str, Any], also_known: Sequence[str] = ()) -> ReadOptions:
    """How to read a file, from a user's keywords. `no_header=True` is `header=False`."""
    known = [*_READING, "no_header"]
    for name in keywords.keys() - known:
        raise TypeError(f"Unknown option {name!r}.{_suggestion(name, [*known, *also_known])}")
    given = {name: value for name, value in keywords.items() if name in _READING}
    if keywords.get("no_header"):
        given["header"] = False
    return ReadOptions(**given)


def source_name(data: Any) -> str:
    """A path as the user gave it. A frame has no name, so it gets a placeholder."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) else "DATA"


def _require_one_of(flag: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(
            f"{flag} must be one of {', '.join(choices)}; got {value!r}."
            + _suggestion(value, choices)
        )


def _suggestion(word: str, choices: Sequence[str]) -> str:
    return "".join(f" Did you mean {near!r}?" for near in get_close_matches(word, choices, n=1))
