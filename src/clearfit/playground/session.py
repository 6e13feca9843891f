"""A tab of the network view."""

from typing import Annotated, Literal
from weakref import WeakKeyDictionary

from pydantic import Base64Bytes, Field, TypeAdapter

from clearfit.errors import InputError
from clearfit.formats.model_file import to_bytes
from clearfit.playground import network_views, views
from clearfit.playground.actions import Action, Edit
from clearfit.playground.network_findings import NetworkClinic
from clearfit.playground.network_views import MAX_WEIGHT
from clearfit.playground.own_table import OwnTable
from clearfit.playground.run import Run
from clearfit.playground.settings import Position, Strict
from clearfit.playground.tab import CommonRequest, Configure, Export, Open, Tab, download
from clearfit.playground.upload import read_upload
from clearfit.playground.views import View
from clearfit.tables import ReadOptions


class Trace(Strict):
    type: Literal["trace"]
    point: Position | None


class Upload(Strict):
    """`number` is the page's own for this file, which it keeps in case the server loses it."""

    type: Literal["upload"]
    name: str = Field(min_length=1, max_length=255)
    content: Base64Bytes
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    number: Position = 0


class Session(Tab[Run]):
    requests = TypeAdapter(
        Annotated[CommonRequest | Edit | Trace | Upload, Field(discriminator="type")]
    )

    def __init__(self) -> None:
        super().__init__(Run(), lambda run: views.report(NetworkClinic(run)))
        self._tables: WeakKeyDictionary[OwnTable, View] = WeakKeyDictionary()

    def _act(self, request: Strict) -> View:
        match request:
            case Edit():
                with self._changing():
                    self._perform(request)
                return self._reply()
            case Trace(point=point):
                return network_views.point_trace(self.run, point)
            case Upload():
                self._upload(request)
                return self._reply()
            case Export(format="model"):
                return download("playground.clearfit", to_bytes(self.run.estimator()))
            case Open(settings={"dataset": "file", **others}) if not self.run.table:
                self._open(others, None if request.journal is None else [])
                warning = "This address was made with a file. Choose that file again to use it."
                return self._reply() | {"warning": warning}
            case Configure(settings=given) if self.run.table:
                settings = self.run.table.swapped(
                    self._defaults.changed(**given), self.run.settings
                )
                request = request.model_copy(update={"settings": settings.model_dump()})
        return super()._act(request)

    def _perform(self, action: Action) -> None:
        if isinstance(action, Edit) and abs(action.value) > MAX_WEIGHT:
            raise InputError(f"A weight can be from −{MAX_WEIGHT:,} to {MAX_WEIGHT:,}.")
        super()._perform(action)

    def _upload(self, file: Upload) -> None:
        options = ReadOptions(header=file.header, decimal=file.decimal)
        table = read_upload(file.name, file.content, options)
        self._replace(Run(table, **table.fitting(self.run.settings).model_dump()))
        self._tables[table] = {
            "number": file.number,
            "targets": table.targets,
            "numbers": table.numbers,
            "preview": views.thumbnail("file", table.name, self.run.points),
        }

    def _scene_key(self) -> tuple[object, ...]:
        return *super()._scene_key(), self.run.table

    def _scene(self) -> View:
        table = self.run.table and self._tables[self.run.table]
        if table and self.run.settings.dataset == "file":
            table["preview"] = views.thumbnail("file", table["preview"]["title"], self.run.points)
        return network_views.scene(self.run) | {"table": table}

    def _frame(self) -> View:
        return network_views.frame(self.run)
