"""`clearfit fit`."""

from typing import Any

from clearfit.cli import options
from clearfit.cli.results import fit_and_show


@options.taking(
    options.FITTING,
    options.TARGET,
    options.SPLITTING,
    options.COLUMNS,
    options.READING,
    options.MACHINES,
)
def command(
    data: options.Data,
    target: options.Target,
    out: options.Folder = None,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Fit a model to a table, score it, and write it with its report."""
    fit_and_show(data, target, out, as_json, **keywords)
