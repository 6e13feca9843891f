"""One module per command, each with a Typer-style function `command`."""
