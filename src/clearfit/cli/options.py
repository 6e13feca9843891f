"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option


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
Model = Annotated[
    str,
    Option(
        help="auto, linear, ridge, lasso, elastic-net, logistic, perceptron, sgd or mlp.",
        metavar="NAME",
    ),
]
Task = Annotated[
    str | None, _option("regression or classification. [default: from the target]", "KIND")
]
Seed = Annotated[int, Option(help="The same seed gives the same split and model.", metavar="N")]

Test = Annotated[str | None, _option("Test on this file, and train on all of DATA.", "FILE")]
TestSize = Annotated[float, Option(help="The share of rows to test on.", metavar="SHARE")]
Time = Annotated[str | None, _option("Test on the latest rows by this column.", "COLUMN")]
Group = Annotated[str | None, _option("Keep rows with one value of this together.", "COLUMN")]

Drop = Annotated[list[str] | None, _option("Leave a column out. Repeatable.", "COLUMN")]
Keep = Annotated[
    list[str] | None, _option("Use a column that looks like an id or a leak. Repeatable.", "COLUMN")
]
Categorical = Annotated[list[str] | None, _option("Read as categories. Repeatable.", "COLUMN")]
Numeric = Annotated[list[str] | None, _option("Read as numbers. Repeatable.", "COLUMN")]
Degree = Annotated[int, Option(help="Give linear models products up to this degree.", metavar="N")]
LogTarget = Annotated[bool, Option("--log-target", help="Learn the logarithm of the target.")]

Header = Annotated[
    bool | None,
    Option(
        "--header/--no-header", help="Whether the first row names the columns.", show_default=False
    ),
]
Separator = Annotated[str | None, _option("What separates the cells.", "CHARACTER")]
Decimal = Annotated[str | None, _option("The decimal mark: . or ,", "CHARACTER")]
SkipRows = Annotated[int | None, _option("Lines to skip above the table.", "N")]
Sheet = Annotated[str | None, _option("The sheet of a workbook.", "NAME")]
Encoding = Annotated[str | None, _option("The text encoding. [default: UTF-8]", "NAME")]
DateFormat = Annotated[str | None, _option("How dates are written, as in %d/%m/%Y.", "FORMAT")]
Scheduler = Annotated[str | None, _option("The Dask cluster to work on.", "ADDRESS")]
Memory = Annotated[float | None, _option("Memory to plan for. [default: all there is]", "GB")]

_READING = ("header", "separator", "decimal", "skip_rows", "sheet", "encoding", "date_format")


def reading(context: Context) -> dict[str, Any]:
    """The reading options that a command was given, as the library's keywords."""
    return {name: context.params[name] for name in _READING}
