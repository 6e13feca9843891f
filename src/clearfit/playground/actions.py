"""What can be done to a run. Its first settings and its actions repeat it exactly."""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field

from clearfit.playground.settings import Position, Strict


class _Call(Strict):
    """A call of the run's `method`."""

    method: ClassVar[str]

    @property
    def arguments(self) -> dict[str, object]:
        return {name: value for name, value in self if name != "type"}

    def then(self, later: Self) -> Self | None:
        """One call that does as much as this and a later one, if there is such a call."""
        return None


class Train(_Call):
    method = "train"
    type: Literal["train"] = "train"
    epochs: int = Field(ge=0, le=100_000_000)

    def then(self, later: Self) -> Self:
        return self.model_construct(epochs=self.epochs + later.epochs)


class Change(_Call):
    method = "change"
    type: Literal["change"] = "change"
    settings: dict[str, object]

    @property
    def arguments(self) -> dict[str, object]:
        return self.settings

    def then(self, later: Self) -> Self:
        return self.model_construct(settings=self.settings | later.settings)


class Edit(_Call):
    """Of one of a network's weights."""

    method = "set_weight"
    type: Literal["edit"] = "edit"
    layer: Position
    neuron: Position
    source: Position | None
    value: float


class Place(_Call):
    """All of a linear model's weights."""

    method = "set_weights"
    type: Literal["place"] = "place"
    weights: list[float]

    def then(self, later: Self) -> Self:
        return later


class Step(_Call):
    """One update of a linear model's stochastic descent."""

    method = "step"
    type: Literal["step"] = "step"


Action = Annotated[Train | Change | Edit | Place | Step, Field(discriminator="type")]

_SCRIPT = '''"""A run of the clearfit playground, repeated epoch for epoch."""

from clearfit.playground import {kind}

run = {kind}(
{arguments}
)
{calls}
print(f"training {metric} {{run.now.train_loss:.6f}}, test {metric} {{run.now.test_loss:.6f}}")
'''


def followed_by(actions: tuple[Action, ...], action: Action) -> tuple[Action, ...]:
    last = actions[-1] if actions else None
    if type(last) is type(action) and (both := last.then(action)):  # type: ignore[arg-type]
        return (*actions[:-1], both)
    return (*actions, action)


def script(
    kind: str, arguments: Mapping[str, object], actions: Sequence[Action], metric: str
) -> str:
    """Python that makes a run of this `kind` and does the actions."""
    return _SCRIPT.format(
        kind=kind,
        metric=metric,
        arguments="\n".join(f"    {argument}," for argument in _keywords(arguments)),
        calls="".join(
            f"run.{action.method}({', '.join(_keywords(action.arguments))})\n" for action in actions
        ),
    )


def _keywords(arguments: Mapping[str, object]) -> list[str]:
    return [f"{name}={value!r}" for name, value in arguments.items()]
