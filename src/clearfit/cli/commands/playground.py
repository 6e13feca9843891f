"""`clearfit playground`: train small networks in the browser."""

from typing import Annotated

import typer


def command(
    port: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=65535,
            metavar="N",
            help="By default 8765, or any free port if that is taken.",
        ),
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Print the address without opening it.")
    ] = False,
) -> None:
    """Watch a network learn, in a page served from this computer alone."""
    import threading
    import webbrowser

    from clearfit.playground.server import serve

    def announce(address: str) -> None:
        print(f"The playground is at {address} (Ctrl-C stops it)", flush=True)
        if not no_browser:
            # A browser that runs in the terminal would not return before the server has started.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve(port, announce)
