"""Messages, notices and the progress bar, all on standard error."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from clearfit.diagnosis.display import printable

_COMPILING = "Compiling for this processor. This takes some seconds, and later runs skip it."


def say(message: object) -> None:
    print(printable(str(message)), file=sys.stderr, flush=True)


class _SayOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = _COMPILING if record.name == "clearfit.compile" else record.getMessage()
        if message not in self.said:
            self.said.add(message)
            say(message)


@contextmanager
def notices() -> Iterator[None]:
    """Show what the library logs, and its warnings, as plain lines, each of them once."""
    logger, handler = logging.getLogger("clearfit"), _SayOnce()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: logger.warning("Warning: %s", message)
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yield `progress(stage, share_done)`, which draws a bar when there is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, share: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    stage_column = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), stage_column, BarColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=1.0)
        # A task that reaches its total would stop the spinner and the clock for good.
        yield lambda stage, share: bar.update(task, description=stage, completed=min(share, 0.999))
