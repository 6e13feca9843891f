"""`clearfit effects`."""

import json
from typing import Annotated, Any

from typer import Option

from clearfit.cli import options


@options.taking(options.TARGET, options.COLUMNS, options.READING)
def command(
    data: options.Data,
    target: options.Target,
    errors: Annotated[
        str | None, Option(help="classical or robust. [default: classical]", metavar="KIND")
    ] = None,
    group: Annotated[
        str | None, Option(help="Cluster the errors by this column.", metavar="COLUMN")
    ] = None,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Estimate each column's effect on all rows, with no penalty, and with intervals."""
    from clearfit.workflow.effects import effects

    found = effects(data, target, errors=errors, group=group, **keywords)
    print(json.dumps(found.to_dict(), indent=2) if as_json else found, flush=True)
