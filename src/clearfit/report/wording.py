"""The page's names for scores and findings."""

from typing import NamedTuple

from clearfit.diagnosis.records import SERIOUS, Diagnosis
from clearfit.report.scales import number, percent


class ScoreName(NamedTuple):
    name: str
    meaning: str
    is_share: bool = False


SCORES = {
    "rmse": ScoreName("RMSE", "typical miss, weighting large ones more"),
    "mae": ScoreName("MAE", "average miss"),
    "r2": ScoreName("R²", "share of the variation explained"),
    "deviance": ScoreName("Deviance", "error relative to the predicted size; 0 is perfect"),
    "accuracy": ScoreName("Accuracy", "share of rows given the right class", is_share=True),
    "auc": ScoreName("AUC", "ranking: 0.5 is chance, 1 is perfect"),
    "average_precision": ScoreName("Average precision", "how well one class is picked out"),
    "log_loss": ScoreName("Log loss", "error of the probabilities; 0 is perfect"),
}

FINDING_TITLES = {
    "leakage": "A column gives the answer away",
    "suspicious_split": "The test rows are not a fair sample",
    "suspect_values": "Some values look like codes for gaps",
    "drift": "The latest rows behave differently",
    "separation": "Some columns separate the classes",
    "exploding_gradients": "Gradients explode",
    "vanishing_gradients": "Gradients vanish",
    "dead_units": "Many units are dead",
    "saturated_units": "Many units are saturated",
    "unscaled_features": "Columns are on very different scales",
    "not_converged": "Training stopped before it converged",
    "overfitting": "Better on training rows than on new ones",
    "underfitting": "A more flexible model does better",
    "imbalance": "The classes are imbalanced",
    "collinearity": "Some columns carry the same information",
}


def tone(diagnosis: Diagnosis) -> str:
    """The verdict's class in the style sheet."""
    if diagnosis.case == "not_learning" or set(SERIOUS) & set(diagnosis.codes):
        return "bad"
    return "warn" if {"overfitting", "underfitting", "drift"} & set(diagnosis.codes) else "good"


def score_text(value: float | None, key: str, is_error: bool = False) -> str:
    if value is None:
        return "–"
    if SCORES[key].is_share:
        return percent(value)
    # These are read against 0 and 1, so decimal places matter and significant digits do not.
    if key in ("r2", "auc", "average_precision") and abs(value) < 10:
        if is_error and value < 5e-4:
            return f"{max(value, 1e-4):.4f}"
        decimals = 4 if 0.9995 <= value < 1 else 3
        return f"{value:z.{decimals}f}".replace("-", "−")
    return number(value, 2 if is_error else 3)
