"""`clearfit compare`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from clearfit.cli import options
from clearfit.cli.terminal import progress_bar, say
from clearfit.errors import InputError

Models = Annotated[
    list[str] | None,
    Option("--model", help="Compare only this with the baseline. Repeatable.", metavar="NAME"),
]
Curves = Annotated[
    list[str] | None,
    Option(
        "--curve",
        help="Add a curve over rows, penalty, degree, learning-rate, batch-size or epochs; or all. "
        "Repeatable.",
        metavar="SETTING",
    ),
]
MaxRows = Annotated[
    int | None,
    Option(help="Sample a table that has more rows. [default: up to 50,000]", metavar="N"),
]
Page = Annotated[Path | None, Option(help="Also write a page with charts.", metavar="FILE.html")]


@options.taking(
    options.TARGET, options.SPLITTING, options.COLUMNS, options.READING, options.MACHINES
)
def command(
    data: options.Data,
    target: options.Target,
    models: Models = None,
    curves: Curves = None,
    max_rows: MaxRows = None,
    out: Page = None,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Score many models on the same folds, and say which differences are noise."""
    from rich.console import Console

    from clearfit.formats.files import write_atomically
    from clearfit.report.page import comparison_html
    from clearfit.workflow.compare.run import compare

    # Checked before the work; and a page must not replace the data or a model by a slip.
    if out is not None and (out.suffix.lower() not in (".html", ".htm") or not out.parent.is_dir()):
        raise InputError(f"--out must be an .html file in a folder that exists; got {out}.")
    with progress_bar() as progress:
        comparison = compare(
            data,
            target,
            models=models,
            curves=curves,
            max_rows=max_rows,
            progress=progress,
            **keywords,
        )
    if as_json:
        print(json.dumps(comparison.to_dict(), indent=2))
    else:
        console = Console()
        console.print(comparison) if console.is_terminal else print(comparison)
    if out is not None:
        write_atomically({out: comparison_html(comparison).encode()})
        say(f"Wrote {out}")
