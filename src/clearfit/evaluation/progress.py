"""How long work tells its caller where it stands."""

from collections.abc import Callable

# Called with the name of the stage and the share of the work that is done.
Progress = Callable[[str, float], None]


def no_progress(stage: str, share: float) -> None:
    pass


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a step that takes the whole from `start` to `end`."""
    return lambda stage, share: progress(stage, start + (end - start) * share)
