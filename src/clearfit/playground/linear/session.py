"""A tab of the linear view."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from clearfit.playground.actions import Place
from clearfit.playground.linear import views
from clearfit.playground.linear.findings import LinearClinic
from clearfit.playground.linear.run import LinearRun
from clearfit.playground.settings import Strict
from clearfit.playground.tab import CommonRequest, Tab
from clearfit.playground.views import View, report


class Trace(Strict):
    """Follow stochastic descent through its next update, or on to its next mistake."""

    type: Literal["trace"]
    to_mistake: bool = False


class LinearSession(Tab[LinearRun]):
    requests = TypeAdapter(Annotated[CommonRequest | Place | Trace, Field(discriminator="type")])

    def __init__(self) -> None:
        super().__init__(LinearRun(), _examine)

    def _act(self, request: Strict) -> View:
        match request:
            case Place():
                with self._changing():
                    self._perform(request)
                return self._reply()
            case Trace(to_mistake=to_mistake):
                with self._changing():
                    self.run.change(descent="stochastic")
                    step = self.run.step_to_mistake() if to_mistake else self.run.step()
                return self._reply() | {"trace": views.stepped(*step, self.run.settings)}
        return super()._act(request)

    def _scene(self) -> View:
        return views.scene(self.run)

    def _frame(self) -> View:
        return views.frame(self.run)


def _examine(run: LinearRun) -> View:
    return report(LinearClinic(run)) | {"by_degree": run.problem.errors_by_degree()}
