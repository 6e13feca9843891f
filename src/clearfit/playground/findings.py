"""The diagnosis of a run as it stands, with remedies that the page's controls can carry out."""

import bisect
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from clearfit.diagnosis.flexible import check_underfitting
from clearfit.diagnosis.generalisation import check_split, is_learning, measure
from clearfit.diagnosis.layers import layer_findings, layer_health
from clearfit.diagnosis.remedies import Remedies
from clearfit.diagnosis.study import prepare_study
from clearfit.network.model import Model
from clearfit.playground.run import Run

# A run has stalled if the second half of its epochs took less than this share off the loss.
STALLED = 0.1
PATIENCE_EPOCHS = 100
# Below this share of the loss of guessing, little is left to learn.
SOLVED = 0.25


class _PageRemedies(Remedies):
    def overfitting(self) -> str:
        return "Add an L2 penalty or dropout, remove neurons, or rewind to the lowest test loss."

    def underfitting(self, kind: str) -> str:
        return "Add neurons, layers or inputs, weaken the penalties, or try Adam at a lower rate."


class _Regressor:
    """As much of an estimator as the diagnosis needs."""

    def __init__(self, model: Model) -> None:
        self.predict = model.predict


class _Classifier:
    def __init__(self, model: Model, classes: int) -> None:
        self.model, self.classes_ = model, np.arange(classes)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        outputs = self.model.predict(X)
        return outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])


def live_findings(run: Run) -> dict[str, Any]:
    """The `findings`, and a `verdict` to show if there are none."""
    classes = run.points.classes
    model = _Classifier(run.model, len(classes)) if classes else _Regressor(run.model)
    study = prepare_study(model, (run.training.X, run.training.y), (run.test.X, run.test.y), None)
    if run.model.architecture.loss == "log_loss":
        # The diagnosis caps the loss of a confident mistake. Its messages should match the page.
        shown = replace(measure(study), train=run.now.train_loss, test=run.now.test_loss)
        study = replace(study, quoted=shown)
    remedies = _PageRemedies(study)
    findings = layer_findings(layer_health(run.model, run.training))
    if study.train.loss.mean() < SOLVED * study.train.baseline.mean():
        # Neurons that are sure of the right answer saturate too, and that does no harm.
        findings = [found for found in findings if found.code != "saturated_units"]
    # The playground's own split is random, so it is never the suspect.
    findings += [found for found in check_split(study, remedies) if found.code == "overfitting"]
    # A network that is still improving has not shown yet what it can fit.
    if not findings and _has_stalled(run):
        findings = check_underfitting(study, remedies)
    if not run.now.epoch:
        verdict = "Press play. Overfitting, dead neurons and other faults will show up here."
    elif is_learning(study):
        verdict = "No faults found. On the test points, the network beats guessing."
    else:
        verdict = "So far the network is no better than guessing on the test points."
    return {"findings": list(map(asdict, findings)), "verdict": verdict}


def _has_stalled(run: Run) -> bool:
    halfway = bisect.bisect_left(run.checkpoints, run.now.epoch / 2, key=lambda each: each.epoch)
    improved = run.now.train_loss < (1 - STALLED) * run.checkpoints[halfway].train_loss
    return run.now.epoch >= PATIENCE_EPOCHS and not improved
