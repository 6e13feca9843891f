"""One browser tab: its requests, and the run that they act on.

Nothing happens between requests, so a tab that is closed or hidden costs no work.
"""

import base64
import time
from typing import Annotated, Literal

from pydantic import Base64Bytes, Field, TypeAdapter, ValidationError

from clearfit.errors import DivergenceError, InputError
from clearfit.formats.model_file import to_bytes
from clearfit.playground import views
from clearfit.playground.findings import live_findings
from clearfit.playground.own_table import OwnTable
from clearfit.playground.run import Run
from clearfit.playground.settings import ADJUSTABLE, Settings, Strict, refusal
from clearfit.playground.upload import read_upload
from clearfit.playground.views import View

# With the maps to compute as well, a reply is ready within one refresh of a 60 Hz screen.
TRAINING_SECONDS = 0.009
# While training plays, findings change no faster than they can be read.
FINDINGS_SECONDS = 0.4

_Position = Annotated[int, Field(ge=0, le=100_000)]


class Configure(Strict):
    type: Literal["configure"]
    settings: Settings


class Train(Strict):
    type: Literal["train"]
    epochs: int = Field(ge=0, le=100_000)


class Reset(Strict):
    type: Literal["reset"]


class Rewind(Strict):
    type: Literal["rewind"]
    position: _Position


class Edit(Strict):
    type: Literal["edit"]
    layer: _Position
    neuron: _Position
    source: _Position | None
    value: float = Field(ge=-1000, le=1000)


class Trace(Strict):
    type: Literal["trace"]
    point: _Position | None


class Upload(Strict):
    type: Literal["upload"]
    name: str = Field(min_length=1, max_length=255)
    content: Base64Bytes
    header: bool | None = None


class Export(Strict):
    type: Literal["export"]
    format: Literal["python", "model"]


Request = Configure | Train | Reset | Rewind | Edit | Trace | Upload | Export
_REQUESTS: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="type")])


class Session:
    def __init__(self) -> None:
        self.run = Run()
        self._table_view: View | None = None
        self._findings: View = {}
        self._findings_due = 0.0

    def answer(self, message: str | bytes) -> View:
        """The reply to one request. A request that is refused changes nothing."""
        try:
            return self._act(_REQUESTS.validate_json(message))
        except ValidationError as error:
            return {"error": str(refusal(error))}
        except InputError as error:
            return {"error": str(error)}

    def _act(self, request: Request) -> View:
        match request:
            case Train(epochs=epochs):
                return self._train(epochs)
            case Configure(settings=settings):
                return self._configure(settings)
            case Upload():
                table = read_upload(request.name, request.content, request.header)
                self._start(table, table.fitting(self.run.settings))
                return self._scene()
            case Trace(point=point):
                return views.point_trace(self.run, point)
            case Export(format="python"):
                return _file("playground_run.py", self.run.script().encode())
            case Export():
                return _file("playground.clearfit", to_bytes(self.run.estimator()))
            case Reset():
                self._start(self.run.table, self.run.settings)
            case Rewind(position=position):
                self.run.rewind(position)
            case Edit():
                self.run.set_weight(request.layer, request.neuron, request.source, request.value)
        return self._frame()

    def _configure(self, settings: Settings) -> View:
        if settings.dataset == "file" and self.run.table is None:
            self._start(None, settings.changed(dataset=Settings().dataset))
            warning = "This address was made with a file. Choose that file again to use it."
            return self._scene() | {"warning": warning}
        changes = settings.differences(self.run.settings)
        if changes.keys() <= ADJUSTABLE:
            self.run.change(**changes)
        else:
            self._start(self.run.table, settings)
        return self._scene()

    def _start(self, table: OwnTable | None, settings: Settings) -> None:
        self.run = Run(table, **settings.model_dump())
        if table and settings.dataset == "file":
            preview = views.thumbnail("file", table.name, self.run.points)
            self._table_view = {
                "targets": table.targets,
                "numbers": table.numbers,
                "preview": preview,
            }

    def _train(self, epochs: int) -> View:
        before, reply = self.run.now.epoch, {}
        try:
            self.run.train(epochs, TRAINING_SECONDS)
        except DivergenceError as error:
            reply = {"warning": str(error)}
        trained = self.run.now.epoch - before
        return reply | self._frame(hurried=trained > 0) | {"trained": trained}

    def _scene(self) -> View:
        return self._frame() | {"scene": views.scene(self.run) | {"table": self._table_view}}

    def _frame(self, hurried: bool = False) -> View:
        if not hurried or time.monotonic() > self._findings_due:
            self._findings = live_findings(self.run)
            self._findings_due = time.monotonic() + FINDINGS_SECONDS
        return {"frame": views.frame(self.run) | self._findings}


def _file(name: str, content: bytes) -> View:
    return {"name": name, "content": base64.b64encode(content).decode()}
