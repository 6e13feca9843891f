"""Everything that the page can set, with its limits."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from clearfit.errors import InputError
from clearfit.playground.features import FEATURES

MAX_LAYERS = 6
MAX_NEURONS = 8
MAX_POINTS = 2000
# These can change while a run goes on. A change to any other setting starts it again.
ADJUSTABLE = frozenset(["optimiser", "learning_rate", "batch_size", "l1", "l2", "dropout"])

_Seed = Annotated[int, Field(ge=0, lt=2**31)]
_ColumnName = Annotated[str, Field(max_length=1000)]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Settings(Strict):
    dataset: Literal["circle", "xor", "blobs", "spiral", "plane", "hills", "file"] = "circle"
    classes: int = Field(default=2, ge=2, le=6)
    noise: int = Field(default=0, ge=0, le=50)
    train_share: int = Field(default=50, ge=10, le=90)
    data_seed: _Seed = 0
    # For a file: its columns, chosen by the playground where empty.
    x1: _ColumnName = ""
    x2: _ColumnName = ""
    target: _ColumnName = ""
    task: Literal["auto", "classification", "regression"] = "auto"

    features: tuple[str, ...] = Field(default=("x1", "x2"), max_length=len(FEATURES))
    layers: tuple[Annotated[int, Field(ge=1, le=MAX_NEURONS)], ...] = Field(
        default=(4, 2), max_length=MAX_LAYERS
    )
    activation: Literal["tanh", "relu", "leaky_relu", "silu", "sigmoid", "identity"] = "tanh"
    loss: Literal["log_loss", "squared_error"] = "log_loss"
    seed: _Seed = 0

    optimiser: Literal["sgd", "momentum", "adam"] = "sgd"
    learning_rate: float = Field(default=0.03, gt=0, le=10)
    batch_size: int = Field(default=10, ge=1, le=MAX_POINTS)
    l1: float = Field(default=0.0, ge=0, le=10)
    l2: float = Field(default=0.0, ge=0, le=10)
    dropout: float = Field(default=0.0, ge=0, le=0.9)

    @field_validator("features")
    @classmethod
    def _in_page_order(cls, chosen: tuple[str, ...]) -> tuple[str, ...]:
        if not chosen:
            raise ValueError("the network needs at least one input")
        if not FEATURES.keys() >= set(chosen):
            raise ValueError(f"the inputs are {', '.join(FEATURES)}")
        return tuple(name for name in FEATURES if name in chosen)

    def changed(self, **changes: Any) -> "Settings":
        try:
            return Settings(**self.model_dump() | changes)
        except ValidationError as error:
            raise refusal(error) from None

    def differences(self, earlier: "Settings") -> dict[str, Any]:
        return {name: value for name, value in self if value != getattr(earlier, name)}


def refusal(error: ValidationError) -> InputError:
    """The first thing wrong, in a sentence."""
    first = error.errors()[0]
    names = [part for part in first["loc"] if isinstance(part, str)] or ["request"]
    return InputError(
        f"Invalid {names[-1][:40]}: {first['msg'].removeprefix('Value error, ')[:200]}."
    )
