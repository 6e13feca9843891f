"""`clearfit evaluate`."""

from typer import Context

from clearfit.cli import options
from clearfit.cli.results import load_table_model, show


def command(
    context: Context,
    model: options.ModelFile,
    data: options.Data,
    as_json: options.Json = False,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    date_format: options.DateFormat = None,
) -> None:
    """Score a saved model on rows that have the target."""
    from clearfit.workflow.summary_text import describe_evaluation

    summary = load_table_model(model).evaluate(data, **options.reading(context))
    show(summary, as_json, describe_evaluation)
