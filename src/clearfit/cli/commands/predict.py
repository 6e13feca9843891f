"""`clearfit predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from clearfit.cli import options
from clearfit.cli.outputs import require_harmless
from clearfit.cli.results import load_table_model
from clearfit.cli.terminal import say


def command(
    context: Context,
    model: options.ModelFile,
    data: options.Data,
    out: Annotated[
        Path | None, Option(help="The CSV to write. [default: standard output]", metavar="FILE")
    ] = None,
    id_column: Annotated[
        str | None,
        Option("--id", help="Copy this column beside the predictions.", metavar="COLUMN"),
    ] = None,
    interval: Annotated[
        float | None,
        Option(help="Add bounds that hold this share of true values.", metavar="SHARE"),
    ] = None,
    positive: Annotated[
        str | None, Option(help="The class that --threshold is for.", metavar="CLASS")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Predict that class from this probability up.", metavar="P")
    ] = None,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    date_format: options.DateFormat = None,
) -> None:
    """Write a saved model's predictions for a table, as CSV."""
    from clearfit.formats.files import replacing
    from clearfit.formats.model_file import MODEL_FILE
    from clearfit.tables.read.folders import parts_of
    from clearfit.workflow.predictions import Wanted, write_predictions

    wanted = Wanted(id_column, interval, positive, threshold)
    job = load_table_model(model), data, options.reading(context), wanted
    if out is None or str(out) == "-":
        write_predictions(*job, sys.stdout.buffer)
        return
    sources = model, model / MODEL_FILE, *parts_of(data)
    require_harmless("--out", out, ".csv", sources, job[0].encoder.columns)
    with replacing(out) as file:
        rows = write_predictions(*job, file)
    say(f"Wrote {rows:,} predictions to {out}")
