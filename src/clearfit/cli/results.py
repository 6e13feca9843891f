"""What the table commands share: opening a model, running a fit, and printing a summary."""

import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clearfit.cli.terminal import progress_bar, say
from clearfit.errors import InputError

if TYPE_CHECKING:
    from clearfit.workflow.table_model import TableModel


def load_table_model(path: Path) -> "TableModel":
    from clearfit.formats.model_file import load
    from clearfit.workflow.table_model import TableModel

    model = load(path)
    if not isinstance(model, TableModel):
        raise InputError(
            f"{path} holds a {type(model).__name__}, which takes arrays and not tables. "
            "Open it in Python with clearfit.load."
        )
    return model


def show(summary: dict[str, Any], as_json: bool, describe: Callable[[dict[str, Any]], str]) -> None:
    for note in summary["notes"]:
        say(note)
    print(json.dumps(summary, indent=2) if as_json else describe(summary), flush=True)


def fit_and_show(data: str, target: str, out: Path | None, as_json: bool, **options: Any) -> Path:
    """Fit, write the model and the report, print the summary, and return the folder."""
    from clearfit.formats.files import new_folder
    from clearfit.formats.model_file import MODEL_FILE
    from clearfit.workflow.fit import REPORT_FILE, fit, write_results
    from clearfit.workflow.summary_text import describe_fit

    with progress_bar() as progress:
        model = fit(data, target, out=out, progress=progress, **options)
        if out is None:
            name = Path(data).name.lstrip(".-").split(".")[0][:100] or "table"
            out = new_folder(f"{name}-model")
            write_results(model, out)
    files = {"model_file": str(out / MODEL_FILE), "report_file": str(out / REPORT_FILE)}
    if as_json:
        say(f"The task is {model.task}: {model.summary_['task_reason']}.")
    show({**model.summary_, **files}, as_json, describe_fit)
    say("\nWrote " + " and ".join(map(shlex.quote, files.values())))
    return out
