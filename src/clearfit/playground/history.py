"""What a run of either view is: training in stretches, with the history that rewinding needs."""

import copy
import time
from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from clearfit.diagnosis.records import Finding
from clearfit.errors import DivergenceError, InputError
from clearfit.playground.actions import Action, Change, Train, followed_by
from clearfit.playground.datasets import Points
from clearfit.playground.scoring import Scoring
from clearfit.playground.settings import BaseSettings

# Dragging a point while training plays makes about 60 actions a second.
MAX_ACTIONS = 10_000

S = TypeVar("S", bound=BaseSettings)
State = TypeVar("State")


class Checkpoint(NamedTuple, Generic[S, State]):
    """The run at one moment. The next one takes its place, unless it is `kept`."""

    epoch: int
    train_loss: float
    test_loss: float
    state: State
    settings: S
    actions: tuple[Action, ...]
    kept: bool


class BaseRun(ABC, Generic[S, State]):
    """The first `cut` of the `points` are trained on, and the others are for testing."""

    # A checkpoint is kept each time the epoch has grown by this share: 350 for a million epochs.
    checkpoint_growth = 1 / 30
    # How many updates take a few milliseconds.
    updates_per_call: int

    points: Points
    cut: int
    scoring: Scoring

    def __init__(self, settings: S) -> None:
        """Begins the history, once the subclass has its untrained state."""
        self.first_settings = self.settings = settings
        self.checkpoints: list[Checkpoint[S, State]] = []
        self.position = -1
        self._record((), kept=True)

    @property
    def now(self) -> Checkpoint[S, State]:
        """The epoch and the losses as they stand."""
        return self.checkpoints[self.position]

    @property
    def journal(self) -> tuple[Action, ...]:
        """What has been done since the start, up to where the run stands."""
        changes = self.settings.differences(self.now.settings)
        actions = self.now.actions
        return followed_by(actions, Change(settings=changes)) if changes else actions

    @property
    def stretch(self) -> list[Checkpoint[S, State]]:
        """The checkpoints since anything was last done but to train."""
        *_, last = self.journal or (None,)
        first = self.now.epoch - (last.epochs if isinstance(last, Train) else 0)
        trained = [each for each in self.checkpoints[: self.position + 1] if each.epoch > first]
        return [self.checkpoints[self.position - len(trained)], *trained]

    @property
    @abstractmethod
    def updates_per_epoch(self) -> int: ...

    @abstractmethod
    def scores(self) -> np.ndarray:
        """The raw scores of all points, before any link."""

    @abstractmethod
    def findings(self) -> list[Finding]:
        """The faults that the page shows, each with the remedy that did best when it was tried."""

    @abstractmethod
    def script(self) -> str:
        """Python that repeats this run up to where it stands."""

    @abstractmethod
    def restarted(self, settings: S) -> Self:
        """A new run, which has this one's file if there is any."""

    def losses(self) -> np.ndarray:
        return self.scoring.losses(self.scores(), self.points.targets)

    def change(self, /, **settings: object) -> None:
        """Adjust how the next epochs are trained."""
        if fixed := settings.keys() - self.settings.adjustable:
            raise InputError(f"{min(fixed)} cannot change during a run. Start a new one.")
        self.settings = self.settings.changed(**settings)

    @property
    def diverged(self) -> bool:
        """Whether training from here, with these settings, has blown up."""
        return self._blew_up == self.settings

    def train(self, epochs: int, seconds: float = np.inf) -> None:
        """Train for `epochs`, or until `seconds` have passed. What was rewound past is dropped."""
        deadline, goal = time.perf_counter() + seconds, self.now.epoch + epochs
        most = max(1, self.updates_per_call // max(self.updates_per_epoch, 25))
        while (epoch := self.now.epoch) < goal:
            last_kept = self.checkpoints[self.position - (not self.now.kept)].epoch
            mark = max(epoch + 1, last_kept + int(last_kept * self.checkpoint_growth))
            stop = min(goal, mark, epoch + most)
            actions = self._journal_with(Train.model_construct(epochs=stop - epoch))
            try:
                self._advance(stop - epoch)
            except DivergenceError:
                raise self._divergence() from None
            self._record(actions, kept=stop == mark)
            if time.perf_counter() > deadline:
                break

    def rewind(self, position: int) -> None:
        """Go to one of the `checkpoints`. Later ones stay until the run takes another way."""
        count = len(self.checkpoints)
        self.position = range(count)[min(position, count - 1)]
        self._blew_up: S | None = None
        self._resume(self.now)

    def copy(self) -> Self:
        """A run with the same history, which goes its own way from here."""
        other = copy.copy(self)
        other.checkpoints = list(self.checkpoints)
        other._resume(self.now)
        return other

    @abstractmethod
    def _advance(self, epochs: int) -> None: ...

    @abstractmethod
    def _snapshot(self) -> tuple[int, float, float, State]:
        """The epoch, the two losses, and a state that later training leaves alone."""

    @abstractmethod
    def _resume(self, checkpoint: Checkpoint[S, State]) -> None: ...

    def _divergence(self) -> DivergenceError:
        """Go back to the last sound state."""
        self._resume(self.now)
        self._blew_up = self.settings
        return DivergenceError(
            f"Training diverged after epoch {self.now.epoch:,}: the loss blew up. The weights are "
            "back at that epoch. Lower the rate, then rewind or reset."
        )

    def _journal_with(self, action: Action) -> tuple[Action, ...]:
        actions = followed_by(self.journal, action)
        if len(actions) > MAX_ACTIONS:
            raise InputError(
                f"This run has had {MAX_ACTIONS:,} changes, which is the limit. Reset it."
            )
        return actions

    def _record_edit(self, actions: tuple[Action, ...]) -> None:
        """Keep the weights from before it too, so that it can be rewound."""
        self.checkpoints[self.position] = self.now._replace(kept=True)
        self._record(actions, kept=True)

    def _record(self, actions: tuple[Action, ...], kept: bool) -> None:
        replaces_last = bool(self.checkpoints) and not self.now.kept
        self.position += not replaces_last
        self.checkpoints[self.position :] = [
            Checkpoint(*self._snapshot(), self.settings, actions, kept)
        ]
        self._blew_up = None
