"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from clearfit.learners.registry import MODELS

Command = Callable[..., None]
# Options by their keyword in the library, each with its type and help. None is their default.
Group = dict[str, Any]


def _option(text: str, metavar: str, *flags: str) -> Any:
    return Option(*flags, help=text, metavar=metavar, show_default=False)


Data = Annotated[
    str,
    Argument(help="A CSV, TSV, Excel or Parquet file, a folder of them, or - for standard input."),
]
ModelFile = Annotated[Path, Argument(help="A model file, or the folder of one.")]
Target = Annotated[str, _option("The column to predict.", "COLUMN", "--target")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Folder = Annotated[
    Path | None,
    _option("Where to write the model and the report. [default: a new folder]", "FOLDER"),
]


def _one(text: str, metavar: str, kind: type = str) -> Any:
    return Annotated[kind | None, _option(text, metavar)]


def _many(text: str, metavar: str = "COLUMN") -> Any:
    return Annotated[list[str] | None, _option(f"{text} Repeatable.", metavar)]


def _switch(text: str, flags: str) -> Any:
    return Annotated[bool | None, Option(flags, help=text, show_default=False)]


FITTING: Group = {
    "model": _one(f"{', '.join(MODELS[:-1])} or {MODELS[-1]}. [default: auto]", "NAME"),
    "test": _one("Test on this file, and train on all of DATA.", "FILE"),
    "test_size": _one("The share of rows to test on. [default: 0.2]", "SHARE", float),
    "refit": _switch(
        "Whether the test rows join the saved model. [default: refit]", "--refit/--no-refit"
    ),
}
SPLITTING: Group = {
    "seed": _one("The same seed gives the same split and model. [default: 0]", "N", int),
    "time": _one("Test on the latest rows by this column.", "COLUMN"),
    "group": _one("Keep rows with one value of this together.", "COLUMN"),
}
TARGET: Group = {
    "task": _one("regression or classification. [default: from the target]", "KIND"),
    "loss": _one("auto, squared, poisson, gamma or tweedie. [default: auto]", "NAME"),
    "log_target": _switch("Learn the logarithm of the target.", "--log-target"),
    "weight": _one("How much each row counts.", "COLUMN"),
    "exposure": _one("The expected target is proportional to this column.", "COLUMN"),
    "positive": _one("The class of interest. [default: the rarer]", "CLASS"),
}
COLUMNS: Group = {
    "drop": _many("Leave a column out."),
    "keep": _many("Use a column that looks like an id or a leak."),
    "categorical": _many("Read as categories."),
    "numeric": _many("Read as numbers."),
    "text": _many("Read as free text."),
    "degree": _one("Give linear models products up to this degree. [default: 1]", "N", int),
}
READING: Group = {
    "header": _switch("Whether the first row names the columns.", "--header/--no-header"),
    "separator": _one("What separates the cells.", "CHARACTER"),
    "decimal": _one("The decimal mark: . or ,", "CHARACTER"),
    "skip_rows": _one("Lines to skip above the table.", "N", int),
    "sheet": _one("The sheet of a workbook.", "NAME"),
    "encoding": _one("The text encoding. [default: UTF-8]", "NAME"),
    "date_format": _one("How dates are written, as in %d/%m/%Y.", "FORMAT"),
    "missing": _many("A code that stands for a gap, such as -999, or 'none'.", "VALUE"),
    "keep_summaries": _switch("Keep rows that look like totals or means.", "--keep-summaries"),
}
MACHINES: Group = {
    "scheduler": _one("The Dask cluster to work on.", "ADDRESS"),
    "memory": _one("Memory to plan for. [default: all there is]", "GB", float),
}
DECIDING: Group = {
    "positive": _one("The class that --threshold is for. [default: that of the fit]", "CLASS"),
    "threshold": _one("Predict that class from this probability up.", "P", float),
}


def taking(*groups: Group) -> Callable[[Command], Command]:
    """Give a command these options too. They arrive as its `**keywords`."""

    def extend(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        shared = {name: kind for group in groups for name, kind in group.items()}
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in shared.items()
        ]
        vars(command)["__signature__"] = signature.replace(parameters=[*own, *added])
        command.__annotations__ |= shared
        return command

    return extend
