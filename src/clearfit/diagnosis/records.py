"""What a diagnosis returns. Plain data, so that it can be saved with a model and drawn later."""

from dataclasses import dataclass, field
from typing import Any

from clearfit.diagnosis.display import Displayed, Layout

# In the order of reporting: a fault that explains others comes before them.
CODES = (
    "leakage",
    "suspicious_split",
    "separation",
    "exploding_gradients",
    "vanishing_gradients",
    "dead_units",
    "saturated_units",
    "unscaled_features",
    "not_converged",
    "overfitting",
    "underfitting",
    "imbalance",
    "collinearity",
)


@dataclass(frozen=True)
class Finding:
    """One fault: its code, the evidence in a sentence, the columns involved and what to do."""

    code: str
    message: str
    columns: list[Any]
    remedy: str


@dataclass(frozen=True)
class LayerHealth:
    """One layer of a network, measured on a sample of rows. The last layer is the output."""

    layer: int  # counted from 1
    units: int
    activation: str
    gradient_size: float  # root mean square of the loss's slope in one weight, for one row
    weight_size: float  # root mean square of the weights
    dead_share: float  # share of the ReLU units that are zero on every row
    saturated_share: float  # share of the sigmoid or tanh outputs that lie on a flat end


@dataclass(frozen=True)
class Errors:
    """Training against test error, beside a baseline that guesses the mean or the class shares."""

    metric: str  # "RMSE", "log loss" or "error rate"
    train: float
    train_baseline: float
    test: float | None = None
    test_baseline: float | None = None
    noise: float | None = None  # standard error of test minus train


@dataclass(frozen=True, repr=False)
class Diagnosis(Displayed):
    """The findings about one fit, worst first.

    ``case`` is "learning", "overfitting", "not_learning" or "suspicious_split", and
    ``verdict`` says the same in a sentence with the numbers.
    """

    case: str
    verdict: str
    findings: list[Finding]
    errors: Errors
    layers: list[LayerHealth] = field(default_factory=list)

    @property
    def codes(self) -> list[str]:
        return [finding.code for finding in self.findings]

    def layout(self) -> Layout:
        rows = [[f.code, f"{f.message}\nRemedy: {f.remedy}\n"] for f in self.findings]
        notes = [] if rows else ["No findings."]
        return Layout(self.verdict, ["finding", "evidence and remedy"], rows, notes)
