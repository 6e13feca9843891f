"""The diagnosis of a table fit: findings by original column, remedies as command options."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clearfit.diagnosis.diagnose import examine
from clearfit.diagnosis.generalisation import measure
from clearfit.diagnosis.records import Diagnosis, Errors
from clearfit.diagnosis.remedies import Remedies
from clearfit.diagnosis.scoring import ERROR_RATE, RMSE
from clearfit.diagnosis.study import Study, prepare_study


@dataclass(frozen=True)
class _Command:
    model: str
    degree: int
    split: str
    classes: Sequence[Any] | None


def _flags(option: str, values: Sequence[Any]) -> str:
    """Options that can be pasted into a shell, whatever the values contain."""
    return " ".join(f"{option} {shlex.quote(str(value))}" for value in values)


class _CommandRemedies(Remedies):
    scales_itself = True
    reports_importances = True

    def __init__(self, study: Study, command: _Command, kept: Collection[str]) -> None:
        super().__init__(study)
        self.command, self.kept = command, kept
        self.split_is_exchangeable = command.split not in ("chronological", "grouped")

    def is_tuned(self) -> bool:
        return self.command.model != "perceptron" and self.command.degree == 1

    def label(self, label: Any) -> Any:
        return label if self.command.classes is None else self.command.classes[int(label)]

    def leak(self, names: list[Any]) -> str:
        return (
            f"Fit again with {_flags('--drop', names)}; or, if known before the target is, "
            f"with {_flags('--keep', names)}"
        )

    def repeated_rows(self) -> str:
        return "Leave out --test, so that clearfit splits the rows and keeps copies on one side."

    def uneven_split(self) -> str:
        if self.command.split == "file":
            return "Check that both files were made in the same way, or join them and omit --test."
        return "Fit again with another --seed or a larger --test-size."

    def overfitting(self) -> str:
        if self.command.degree > 1:
            return f"Fit again with --degree {self.command.degree - 1}."
        if self.command.model in ("mlp", "perceptron", "sgd"):
            return "Fit again with --model linear, whose penalty is tuned, or get more rows."
        if not self.split_is_exchangeable:
            return "Use --drop on columns that mark the period or the group, or get more rows."
        lasso = "Fit again with --model lasso, use" if self.command.model == "ridge" else "Use"
        return f"{lasso} --drop on columns that cannot matter, or get more rows."

    def underfitting(self, kind: str) -> str:
        products = kind == "products" and self.command.degree == 1
        if kind == "linear" and self.command.model != "linear":
            return "Fit again with --model linear."
        if self.command.model == "mlp":
            return "Try --model linear --degree 2; `clearfit compare` shows what suits this table."
        return f"Fit again with --model mlp{', or with --degree 2' if products else ''}."

    def collinearity(self, redundant: list[Any]) -> str:
        return (
            "Predictions are not harmed. To read weights and importances, fit again with "
            f"{_flags('--drop', redundant)}"
        )

    def separation(self) -> str:
        return "Check that these columns are known before the target is; if not, use --drop."

    def imbalance(self, label: Any) -> str:
        assert self.study.rarest is not None
        return (
            "Judge by recall and AUC. To find more of that class, predict with "
            f"{_flags('--positive', [label])} --threshold {self.study.rarest.share:.2g}"
        )

    def not_converged(self, iterations: int) -> str:
        if self.command.model in ("mlp", "perceptron", "sgd"):
            return "Fit again with --model linear, which is solved to its optimum."
        return "Fit again with a lower --degree, or use --drop on columns that repeat others."

    def layers(self, code: str) -> str:
        return "Fit again with another --seed, or with --model linear."


def diagnose_table(
    predictor: Any,
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    features: Sequence[Any],
    model: str,
    degree: int = 1,
    split: str = "stratified",
    classes: Sequence[Any] | None = None,
    kept: Collection[str] = (),
    seed: int = 0,
    scores: Mapping[str, Mapping[str, float]] | None = None,
    log_target: bool = False,
) -> Diagnosis:
    """Diagnose a predictor on encoded rows, which the encoder's `features` describe.

    With `classes`, y and the predictor's ``classes_`` are positions in that list. `scores` holds
    the fit's own "train", "test" and "baseline" scores, so that the verdict quotes the same ones.
    """
    sources = [None if feature.kind == "product" else feature.columns[0] for feature in features]
    test = (X_test, y_test) if y_test is not None and len(y_test) > 1 else None
    study = replace(
        prepare_study(predictor, (X, y), test, sources, seed=seed), log_target=log_target
    )
    if scores is not None:
        study = replace(study, quoted=_quoted(study, scores))
    return examine(study, _CommandRemedies(study, _Command(model, degree, split, classes), kept))


def _quoted(study: Study, scores: Mapping[str, Mapping[str, float]]) -> Errors:
    def error(side: str) -> float:
        if study.metric == ERROR_RATE:
            return 1 - scores[side]["accuracy"]
        return scores[side]["rmse" if study.metric == RMSE else "log_loss"]

    sampled = measure(study)
    # Errors of the logarithm say nothing of these two in the target's own units.
    train_baseline, noise = (
        (error("baseline"), None) if study.log_target else (sampled.train_baseline, sampled.noise)
    )
    return Errors(
        study.metric, error("train"), train_baseline, error("test"), error("baseline"), noise
    )
