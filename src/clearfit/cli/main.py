"""The `clearfit` program: find the commands, run one, and turn failures into short messages."""

import atexit
import gc
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import clearfit
from clearfit.cli import commands
from clearfit.cli.terminal import notices, say
from clearfit.errors import DivergenceError, InputError

FAILURE = 1
MISTAKE = 2
# Shells report 128 plus the number of the signal that ended a program.
INTERRUPTED = 130
CLOSED_PIPE = 141

# The order of a first session. Any other command follows these in the help.
_FIRST = ["demo", "fit", "predict", "evaluate", "compare", "effects", "export"]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"clearfit {clearfit.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fit linear models and neural networks to tables. Start with `clearfit demo`."""


def build_app() -> typer.Typer:
    # Plain help: drawing it with Rich would double the time that `--help` takes.
    app = typer.Typer(
        callback=_program,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    found = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in sorted(found, key=lambda name: [*_FIRST, name].index(name)):
        module = import_module(f"{commands.__name__}.{name}")
        settings = getattr(module, "CONTEXT_SETTINGS", None)
        app.command(name, context_settings=settings)(module.command)
    return app


def _run(arguments: Sequence[str] | None) -> int:
    try:
        with notices():
            build_app()(args=arguments, prog_name="clearfit")
    except SystemExit as stop:
        # Typer reports a closed pipe as an exit with status 1.
        if isinstance(stop.__context__, BrokenPipeError):
            return CLOSED_PIPE
        # Flushed here so that a full disk is reported, not met while Python shuts down.
        sys.stdout.flush()
        return int(stop.code or 0)
    return 0


def _abandon_output() -> None:
    """Keep Python's last flush of standard output from failing a second time."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _collect_garbage_seldom() -> None:
    """Searching the libraries' million lasting objects takes a fifth of a short command's time."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Without `arguments`, this is the program."""
    if arguments is None:
        _collect_garbage_seldom()
        # A name that the terminal cannot show must not cost the user the whole result.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(arguments)
    except (InputError, DivergenceError) as mistake:
        say(f"Error: {mistake}")
        return MISTAKE
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _abandon_output()
        return CLOSED_PIPE
    except OSError as error:
        _abandon_output()
        place = f"{error.filename}: " if error.filename else ""
        say(f"Error: {place}{error.strerror or error}")
        wrong_path = FileNotFoundError | IsADirectoryError | NotADirectoryError | PermissionError
        return MISTAKE if isinstance(error, wrong_path) else FAILURE
    except MemoryError:
        say("Error: out of memory. Use fewer rows or columns, or a machine with more memory.")
        return FAILURE
