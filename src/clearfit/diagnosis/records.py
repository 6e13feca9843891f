"""What a diagnosis returns. Plain data, so that it can be saved with a model and drawn later."""

from dataclasses import dataclass, field

from clearfit.diagnosis.display import Displayed, Layout, figure

# A column's name, or its position in an array.
Name = str | int
# Settings by name, as plain data.
Change = dict[str, object]

# With one of these, the scores themselves are in doubt.
SERIOUS = ("leakage", "suspect_values", "suspicious_split")
# A fault that explains others comes before them.
CODES = (
    *SERIOUS,
    "drift",
    "separation",
    "diverging",
    "strong_penalty",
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
class Tried:
    """The validation error before and after a remedy was carried out on a sample.

    It was measured on so many `rows`, which may be harder or easier than the test rows.
    """

    before: float
    after: float
    metric: str
    rows: int

    def __str__(self) -> str:
        change = f"from {figure(self.before)} to {figure(self.after)}"
        return f"{self.metric} went {change} in a trial on {self.rows:,} held-out rows"


@dataclass(frozen=True)
class Finding:
    """One fault: its code, the evidence in a sentence, the columns involved and what to do.

    Where the remedy was `tried`, `change` holds the settings that carry it out.
    """

    code: str
    message: str
    columns: list[Name]
    remedy: str
    tried: Tried | None = None
    change: Change = field(default_factory=dict)


@dataclass(frozen=True)
class LayerHealth:
    """One layer of a network, measured on a sample of rows. The last layer is the output."""

    layer: int  # counted from 1
    units: int
    activation: str
    gradient_size: float  # root mean square of the loss's gradient in one weight, for one row
    weight_size: float  # root mean square of the weights
    dead_share: float  # share of the ReLU units that are zero on every row
    saturated_share: float  # share of the sigmoid or tanh outputs that lie on a flat end


@dataclass(frozen=True)
class Errors:
    """Training against test error, beside a baseline that guesses the mean or the class shares."""

    metric: str  # "RMSE", "deviance", "log loss" or "error rate"
    train: float
    train_baseline: float
    test: float | None = None
    test_baseline: float | None = None
    noise: float | None = None  # standard error of test minus train
    # For rows in time: the best rule that needs no model, and its error on the test rows.
    naive_rule: str = ""
    naive: float | None = None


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
        rows = [
            [f.code, f"{f.message}\nRemedy: {f.remedy}\n" + f"Tried: {f.tried}.\n" * bool(f.tried)]
            for f in self.findings
        ]
        notes = [] if rows else ["No findings."]
        return Layout(self.verdict, ["finding", "evidence and remedy"], rows, notes)
