"""`clearfit fit`."""

from typer import Context

from clearfit.cli import options
from clearfit.cli.results import fit_and_show


def command(
    context: Context,
    data: options.Data,
    target: options.Target,
    model: options.Model = "auto",
    task: options.Task = None,
    seed: options.Seed = 0,
    out: options.Folder = None,
    as_json: options.Json = False,
    test: options.Test = None,
    test_size: options.TestSize = 0.2,
    time: options.Time = None,
    group: options.Group = None,
    drop: options.Drop = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    degree: options.Degree = 1,
    log_target: options.LogTarget = False,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    date_format: options.DateFormat = None,
    scheduler: options.Scheduler = None,
    memory: options.Memory = None,
) -> None:
    """Fit a model to a table, score it, and write it with its report."""
    # The options have the names of the library's keywords.
    fit_and_show(**{**context.params, "out": out})
