"""Everything that the pages can set, with its limits."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from clearfit.errors import InputError
from clearfit.maths import activations
from clearfit.playground.features import FEATURES, REACH

MAX_LAYERS = 6
MAX_NEURONS = 8
MAX_POINTS = 2000
MAX_DEGREE = 9
# No gradient passes through a step, so nothing would be learned.
ACTIVATIONS = [name for name in activations.ACTIVATIONS if name != "step"]

Position = Annotated[int, Field(ge=0, le=100_000)]
_Seed = Annotated[int, Field(ge=0, lt=2**31)]
_ColumnName = Annotated[str, Field(max_length=1000)]
_Coordinate = Annotated[float, Field(ge=-REACH, le=REACH)]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class BaseSettings(Strict):
    """What both views have. With the same values, they have the same points."""

    # These can change while a run goes on. A change to any other setting starts it again.
    adjustable: ClassVar[frozenset[str]]

    dataset: str
    sample_size: int = Field(default=500, ge=20, le=500)
    noise: int = Field(default=0, ge=0, le=50)
    train_share: int = Field(default=50, ge=10, le=90)
    data_seed: _Seed = 0
    # The points that were dragged: each one's position in the sample, and its place on the map.
    moved: tuple[tuple[Position, _Coordinate, _Coordinate], ...] = Field(default=(), max_length=500)
    l1: float = Field(default=0.0, ge=0, le=10)
    l2: float = Field(default=0.0, ge=0, le=10)

    @field_validator("moved", mode="before")
    @classmethod
    def _in_threes(cls, given: object) -> object:
        """A URL lists the numbers one after another."""
        if isinstance(given, list) and given and isinstance(given[0], str):
            return [given[start : start + 3] for start in range(0, len(given), 3)]
        return given

    def __or__(self, changes: Mapping[str, object]) -> dict[str, Any]:
        return {**self.model_dump(), **changes}

    def changed(self, /, **changes: object) -> Self:
        try:
            return self.model_validate(self | changes)
        except ValidationError as error:
            raise refusal(error) from None

    def differences(self, earlier: Self) -> dict[str, object]:
        return {name: value for name, value in self if value != getattr(earlier, name)}


class Settings(BaseSettings):
    """Those of a network."""

    adjustable = frozenset(["optimiser", "learning_rate", "batch_size", "l1", "l2", "dropout"])

    dataset: Literal[
        "circle", "xor", "blobs", "spiral", "plane", "hills", "apart", "slope", "file"
    ] = "circle"
    classes: int = Field(default=2, ge=2, le=6)
    # For a file: its columns, chosen by the playground where empty.
    x1: _ColumnName = ""
    x2: _ColumnName = ""
    target: _ColumnName = ""
    task: Literal["auto", "classification", "regression"] = "auto"

    features: tuple[str, ...] = Field(default=("x1", "x2"), max_length=len(FEATURES))
    layers: tuple[Annotated[int, Field(ge=1, le=MAX_NEURONS)], ...] = Field(
        default=(4, 2), max_length=MAX_LAYERS
    )
    activation: str = "tanh"
    loss: Literal["log_loss", "squared_error"] = "log_loss"
    seed: _Seed = 0

    optimiser: Literal["sgd", "momentum", "adam"] = "sgd"
    learning_rate: float = Field(default=0.03, gt=0, le=10)
    batch_size: int = Field(default=10, ge=1, le=MAX_POINTS)
    dropout: float = Field(default=0.0, ge=0, le=0.9)

    @field_validator("features")
    @classmethod
    def _in_page_order(cls, chosen: tuple[str, ...]) -> tuple[str, ...]:
        if not chosen:
            raise ValueError("the network needs at least one input")
        if not FEATURES.keys() >= set(chosen):
            raise ValueError(f"the inputs are {', '.join(FEATURES)}")
        return tuple(name for name in FEATURES if name in chosen)

    @field_validator("activation")
    @classmethod
    def _can_learn(cls, name: str) -> str:
        if name not in ACTIVATIONS:
            raise ValueError(f"the activations are {', '.join(ACTIVATIONS)}")
        return name


class LinearSettings(BaseSettings):
    """Those of a linear model. Update t = 0, 1, 2, … has the rate c1/(tᵃ + c2)."""

    adjustable = frozenset(["moved", "descent", "c1", "c2", "a", "l1", "l2"])

    dataset: Literal["line", "wave", "slope", "apart", "xor", "circle"] = "line"
    sample_size: int = Field(default=100, ge=20, le=500)
    noise: int = Field(default=20, ge=0, le=50)
    train_share: int = Field(default=20, ge=10, le=90)

    classifier: Literal["logistic", "perceptron"] = "logistic"
    degree: int = Field(default=1, ge=1, le=MAX_DEGREE)
    scaled: bool = True
    # Both descents always run. This is the one whose weights and losses are reported.
    descent: Literal["batch", "stochastic"] = "batch"
    c1: float = Field(default=0.1, gt=0, le=100)
    c2: float = Field(default=1.0, ge=0.01, le=1000)
    a: float = Field(default=0.0, ge=0, le=2)


def refusal(error: ValidationError) -> InputError:
    """The first thing wrong, in a sentence."""
    first = error.errors()[0]
    names = [part for part in first["loc"] if isinstance(part, str)] or ["request"]
    return InputError(
        f"Invalid {names[-1][:40]}: {first['msg'].removeprefix('Value error, ')[:200]}."
    )
