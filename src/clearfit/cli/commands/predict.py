"""`clearfit predict`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from clearfit.cli import options
from clearfit.cli.outputs import require_harmless
from clearfit.cli.results import load_table_model
from clearfit.cli.terminal import say


@options.taking(options.DECIDING, options.READING)
def command(
    model: options.ModelFile,
    data: options.Data,
    out: Annotated[
        Path | None, Option(help="The CSV to write. [default: standard output]", metavar="FILE")
    ] = None,
    ids: Annotated[
        list[str] | None,
        Option("--id", help="Copy this column too. Repeatable.", metavar="COLUMN"),
    ] = None,
    interval: Annotated[
        float | None,
        Option(help="Add bounds that hold this share of true values.", metavar="SHARE"),
    ] = None,
    explain: Annotated[
        int | None, Option(help="Add the columns that move each score most.", metavar="N")
    ] = None,
    **keywords: Any,
) -> None:
    """Write a saved model's predictions for a table, as CSV."""
    from clearfit.formats.files import replacing
    from clearfit.formats.model_file import MODEL_FILE
    from clearfit.tables.read.folders import parts_of
    from clearfit.workflow.predictions import Wanted, write_predictions

    wanted = Wanted(
        ids or (), interval, keywords.pop("positive"), keywords.pop("threshold"), explain
    )
    job = load_table_model(model), data, keywords, wanted
    if out is None or str(out) == "-":
        write_predictions(*job, sys.stdout.buffer)
        return
    sources = model, model / MODEL_FILE, *parts_of(data)
    require_harmless("--out", out, ".csv", sources, job[0].columns)
    with replacing(out) as file:
        rows = write_predictions(*job, file)
    say(f"Wrote {rows:,} predictions to {out}")
