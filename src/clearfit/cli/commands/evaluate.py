"""`clearfit evaluate`."""

from typing import Any

from clearfit.cli import options
from clearfit.cli.results import load_table_model, show


@options.taking(options.DECIDING, options.READING)
def command(
    model: options.ModelFile, data: options.Data, as_json: options.Json = False, **keywords: Any
) -> None:
    """Score a saved model on rows that have the target, beside its score when it was fitted."""
    from clearfit.workflow.summary_text import describe_evaluation

    show(load_table_model(model).evaluate(data, **keywords), as_json, describe_evaluation)
