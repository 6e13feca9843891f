"""`clearfit trace`: every number of a forward and a backward pass."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from clearfit.errors import InputError

if TYPE_CHECKING:
    from clearfit.trace.shown import Shown

# An expression may start with a minus, and may then hold an h, as -tanh(x) does.
CONTEXT_SETTINGS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


def command(
    context: typer.Context,
    terms: Annotated[
        list[str] | None, typer.Argument(metavar="[EXPRESSION] [NAME=VALUE]...", show_default=False)
    ] = None,
    network: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A network as JSON, or a saved model, to trace instead."),
    ] = None,
    activations: Annotated[
        bool, typer.Option("--activations", help="Show the table of activations instead.")
    ] = False,
    format: Annotated[
        Literal["text", "markdown", "latex", "html"], typer.Option(case_sensitive=False)
    ] = "text",
) -> None:
    """Show the working of an expression's gradient, or of one step of a network.

    \b
      clearfit trace "x**2*y + y + 2" x=3 y=4
      clearfit trace --network net.json x=0.05,0.1 y=0.01 learning_rate=0.5 loss=squared_error

    A JSON network has the keys weights, biases and activations, and may have x, y, loss and
    learning_rate too. Without x and y, the network is described.
    """
    if terms == ["-h"]:
        print(context.get_help())
        return
    shown = _subject(terms or [], network, activations)
    if format == "text" and sys.stdout.isatty():
        from rich.console import Console

        Console().print(shown)
    else:
        print(shown.to_file_text(format), end="")


def _subject(terms: list[str], network: Path | None, activations: bool) -> "Shown":
    if unknown := [term for term in terms if term.startswith("--")]:
        raise InputError(f"No such option: {unknown[0]}")
    if activations:
        from clearfit.trace.activations import activation_table

        if terms or network:
            raise InputError("--activations takes no expression and no network.")
        return activation_table()
    if network:
        return _network_subject(network, _assignments(terms))
    if not terms:
        raise InputError(
            'Give an expression, as in: clearfit trace "x**2*y" x=3 y=4, or --network FILE.'
        )
    from clearfit.trace.expression import trace_expression

    return trace_expression(terms[0], **_assignments(terms[1:]))


def _network_subject(path: Path, given: dict[str, Any]) -> "Shown":
    from clearfit.workflow.network_file import EXAMPLE_KEYS, read_network

    if unknown := given.keys() - set(EXAMPLE_KEYS):
        raise InputError(f"A network takes {', '.join(EXAMPLE_KEYS)}, but not {min(unknown)}.")
    network, example = read_network(path)
    example |= {
        name: text.split(",") if name in ("x", "y") else text for name, text in given.items()
    }
    if not example.keys() & {"x", "y"} and not given:
        return network
    if missing := {"x", "y"} - example.keys():
        raise InputError(f"A trace needs both x and y. Add {min(missing)}=NUMBER,NUMBER,…")
    return network.trace(**example)


def _assignments(terms: list[str]) -> dict[str, Any]:
    values = {}
    for term in terms:
        name, equals, value = (part.strip() for part in term.partition("="))
        if not (equals and name and value):
            raise InputError(
                f"Expected NAME=VALUE with no spaces, but got {term[:40]!r}. "
                "An expression with spaces needs quotes around it."
            )
        if name in values:
            raise InputError(f"{name} is given twice.")
        values[name] = value.replace("−", "-")
    return values
