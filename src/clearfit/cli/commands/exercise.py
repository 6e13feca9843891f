"""`clearfit exercise`: a worksheet and its answer key."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from clearfit.cli.terminal import say
from clearfit.errors import InputError

_SUFFIXES = {"markdown": "md", "latex": "tex", "html": "html", "text": "txt"}


def command(
    layers: Annotated[
        str, typer.Option(metavar="SIZES", help="Layer sizes, inputs first.")
    ] = "2,2,1",
    seed: Annotated[
        int, typer.Option(metavar="N", help="The same seed gives the same exercise.")
    ] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="By default, a new folder.")
    ] = None,
    activation: Annotated[
        str, typer.Option(metavar="NAME", help="Of the hidden layers.")
    ] = "sigmoid",
    loss: Annotated[Literal["squared_error", "log_loss"], typer.Option()] = "squared_error",
    format: Annotated[
        Literal["markdown", "latex", "html", "text"], typer.Option(case_sensitive=False)
    ] = "markdown",
) -> None:
    """Write a backpropagation worksheet, and its answer key as a separate file."""
    from clearfit.formats.files import new_folder, write_atomically
    from clearfit.trace.exercise import make_exercise

    try:
        sizes = [int(size) for size in layers.replace("-", ",").split(",")]
    except ValueError:
        raise InputError(f"--layers takes whole numbers such as 2,2,1, not {layers!r}.") from None
    exercise = make_exercise(sizes, seed, activation, loss)
    folder = out or new_folder(f"exercise-{seed}")
    folder.mkdir(parents=True, exist_ok=True)
    files: dict[str | os.PathLike[str], bytes] = {}
    for name, page in ("worksheet", exercise.worksheet), ("answer-key", exercise.answer_key):
        path = folder / f"{name}.{_SUFFIXES[format]}"
        files[path] = page.to_file_text(format).encode()
        # A worksheet is there to be written in.
        if path.exists() and path.read_bytes() != files[path]:
            raise InputError(f"{path} exists and would be lost. Choose another --out folder.")
    write_atomically(files)
    say(f"Wrote {' and '.join(map(str, files))}")
