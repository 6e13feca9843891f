"""One browser tab of either view: its requests, and the run that they act on.

Work is done only for a request, so a tab that is closed or hidden costs none.
"""

import base64
import itertools
import operator
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar, Generic, Literal

from pydantic import Field, TypeAdapter, ValidationError

from clearfit.errors import DivergenceError, InputError
from clearfit.playground.actions import Action, Train
from clearfit.playground.examiner import Examiner, R
from clearfit.playground.history import MAX_ACTIONS
from clearfit.playground.settings import Position, Strict, refusal
from clearfit.playground.views import View

# With the maps to compute as well, a reply is ready within one refresh of a 60 Hz screen.
TRAINING_SECONDS = 0.009
# A run that is being recovered is drawn ten times a second.
REPLAY_SECONDS = 0.1
MAX_UNDO = 50


class Configure(Strict):
    """`continuing` marks the later steps of one drag, which are undone with its first."""

    type: Literal["configure"]
    settings: dict[str, object]
    continuing: bool = False


class Open(Strict):
    """A new run. With a `journal` it is the tab's first, and those actions are done again."""

    type: Literal["open"]
    settings: dict[str, object]
    journal: list[Action] | None = Field(default=None, max_length=MAX_ACTIONS + 1)


class Rewind(Strict):
    type: Literal["rewind"]
    position: Position


class Command(Strict):
    """With "continue", a page asks for what was still under way at the last reply."""

    type: Literal["reset", "undo", "redo", "continue"]


class Export(Strict):
    type: Literal["export"]
    format: Literal["python", "model"]


# A run, and what has still to be replayed of it.
Saved = tuple[R, tuple[Action, ...]]
CommonRequest = Configure | Open | Train | Rewind | Command | Export


class Tab(ABC, Generic[R]):
    requests: ClassVar[TypeAdapter[Strict]]

    def __init__(self, run: R, examine: Callable[[R], View]) -> None:
        self.run, self._defaults = run, run.settings
        # What has still to be done again, to bring back a run that the server had lost.
        self._replay: tuple[Action, ...] = ()
        self._undo: deque[Saved[R]] = deque(maxlen=MAX_UNDO)
        self._redo: deque[Saved[R]] = deque(maxlen=MAX_UNDO)
        self._examiner = Examiner(examine)
        self._sent_scene: tuple[object, ...] | None = None
        self._sent_journal: tuple[Action, ...] = ()

    def answer(self, message: str | bytes) -> View:
        """The reply to one request. A request that is refused changes nothing."""
        try:
            return self._act(self.requests.validate_json(message))
        except ValidationError as error:
            return {"error": str(refusal(error))}
        except InputError as error:
            return {"error": str(error)}
        except DivergenceError as error:
            return self._reply() | {"warning": str(error)}

    @abstractmethod
    def _scene(self) -> View: ...

    @abstractmethod
    def _frame(self) -> View: ...

    def _act(self, request: Strict) -> View:
        match request:
            case Train(epochs=epochs):
                return self._train(epochs)
            case Configure(settings=settings, continuing=continuing):
                self._configure(settings, continuing)
            case Open(settings=settings, journal=journal):
                self._open(settings, journal)
            case Rewind(position=position):
                with self._changing(undoable=bool(self._replay)):
                    self.run.rewind(position)
            case Command(type="reset"):
                self._replace(self.run.restarted(self.run.settings))
            case Command(type="undo"):
                self._exchange(self._undo, self._redo)
            case Command(type="redo"):
                self._exchange(self._redo, self._undo)
            case Command() if self._replay:
                self._recover()
            case Command():
                return self._progress()
            case Export(format="python"):
                return download("playground_run.py", self.run.script().encode())
            case _:
                raise InputError("This view cannot do that.")
        return self._reply()

    def _train(self, epochs: int) -> View:
        before = self.run.now.epoch
        if epochs:
            with self._changing(undoable=self._has_future):
                self.run.train(epochs, TRAINING_SECONDS)
        trained = self.run.now.epoch - before
        return self._reply(hurried=trained > 0) | {"trained": trained}

    def _configure(self, given: dict[str, object], continuing: bool) -> None:
        settings = self._defaults.changed(**given)
        changes = settings.differences(self.run.settings)
        if changes.keys() <= settings.adjustable:
            loses_something = "moved" in changes or self._has_future
            with self._changing(undoable=loses_something and not continuing):
                self.run.change(**changes)
        else:
            self._replace(self.run.restarted(settings), undoable=not continuing)
        self._sent_scene = None

    def _open(self, given: dict[str, object], journal: list[Action] | None) -> None:
        self._replace(self.run.restarted(self._defaults.changed(**given)))
        self._sent_scene, self._sent_journal = None, ()
        if journal is not None:
            self._undo.clear()
            self._replay = tuple(journal)

    @property
    def _has_future(self) -> bool:
        """Whether going on from here would drop part of the history."""
        return bool(self._replay) or self.run.position < len(self.run.checkpoints) - 1

    @contextmanager
    def _changing(self, undoable: bool = True) -> Iterator[None]:
        """Around a change to the run, or of it. One that is refused leaves nothing to undo."""
        earlier = (self.run.copy(), self._replay) if undoable else None
        try:
            yield
        except InputError:
            if earlier:
                self.run, earlier = earlier[0], None
            raise
        finally:
            if earlier:
                self._undo.append(earlier)
                self._redo.clear()
                self._replay = ()

    def _replace(self, run: R, undoable: bool = True) -> None:
        with self._changing(undoable):
            self.run, self._replay = run, ()
        self._examiner.forget()

    def _exchange(self, source: deque[Saved[R]], keep: deque[Saved[R]]) -> None:
        if source:
            keep.append((self.run, self._replay))
            self.run, self._replay = source.pop()
            self._examiner.forget()

    def _perform(self, action: Action) -> None:
        if not hasattr(self.run, action.method):
            raise InputError("This view cannot do that.")
        getattr(self.run, action.method)(**action.arguments)

    def _recover(self) -> None:
        """Do some more of the journal. If an action fails, the run stays as far as it got."""
        deadline, actions, self._replay = (
            time.perf_counter() + REPLAY_SECONDS,
            deque(self._replay),
            (),
        )
        while actions and time.perf_counter() < deadline:
            if not isinstance(action := actions.popleft(), Train):
                self._perform(action)
                continue
            goal = self.run.now.epoch + action.epochs
            self.run.train(action.epochs, REPLAY_SECONDS)
            if left := goal - self.run.now.epoch:
                actions.appendleft(Train(epochs=left))
        self._replay = tuple(actions)

    def _reply(self, hurried: bool = False) -> View:
        """The page keeps the journal, to recover the run from. It is sent what is new in it."""
        journal = (*self.run.journal, *self._replay)
        same = map(operator.is_, journal, self._sent_journal)
        kept, self._sent_journal = sum(itertools.takewhile(bool, same)), journal
        reply = {
            "frame": self._frame(),
            "journal": {"kept": kept, "added": [action.model_dump() for action in journal[kept:]]},
            "can": {"undo": bool(self._undo), "redo": bool(self._redo)},
        }
        if (shown := self._scene_key()) != self._sent_scene:
            reply["scene"], self._sent_scene = self._scene(), shown
        return reply | self._progress(hurried)

    def _scene_key(self) -> tuple[object, ...]:
        return self.run.first_settings, self.run.settings

    def _progress(self, hurried: bool = False) -> View:
        is_done = not self._replay and self._examiner.follow(self.run, hurried)
        return {"report": self._examiner.report, "busy": not is_done}


def download(name: str, content: bytes) -> View:
    return {"name": name, "content": base64.b64encode(content).decode()}
