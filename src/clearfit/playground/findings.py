"""The diagnosis of a run as it stands, with remedies that the page's controls can carry out."""

import bisect
from dataclasses import asdict
from typing import Any

import numpy as np

from clearfit.diagnosis.flexible import check_underfitting
from clearfit.diagnosis.generalisation import check_split, is_learning
from clearfit.diagnosis.layers import check_layers, layer_health
from clearfit.diagnosis.records import Finding
from clearfit.diagnosis.study import Columns, Sample, Study, Traits
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets
from clearfit.network.data import Data
from clearfit.playground.run import Run

# A run has stalled if the second half of its epochs took less than this share off the loss.
STALLED = 0.1
PATIENCE_EPOCHS = 100
# Below this share of the loss of guessing, little is left to learn.
SOLVED = 0.25

_ADVICE = {
    "overfitting": "Add an L2 penalty or dropout, remove neurons, or rewind to the best epoch.",
    "underfitting": "Add neurons, layers or inputs, weaken the penalties, or lower the rate.",
    "vanishing_gradients": "Use ReLU units or fewer layers.",
    "exploding_gradients": "Lower the learning rate, and start from smaller weights.",
    "dead_units": "Lower the learning rate and start again, or use leaky ReLU units.",
    "saturated_units": "Lower the learning rate and start again, or use ReLU units.",
}


def _study(run: Run) -> Study:
    classes = list(run.points.classes or ())
    objective = Objective("log_loss", len(classes)) if classes else Objective()

    def targets(rows: Data) -> Targets:
        return Targets(rows.y[:, 0].astype(np.intp if classes else np.float64))

    def sample(rows: Data) -> Sample:
        outputs = run.model.predict(rows.X)
        if outputs.shape[1] == 1:
            outputs = np.hstack([1 - outputs, outputs]) if classes else outputs[:, 0]
        return Sample.of(objective, rows.X, targets(rows), outputs, guess)

    guess = objective.baseline(objective.totals(targets(run.training)))
    train, test = sample(run.training), sample(run.test)
    columns = Columns.of_numbers(run.settings.features, run.training.X)
    return Study(objective, Traits(), len(train), train, test, columns, classes=classes)


def live_findings(run: Run) -> dict[str, Any]:
    """The `findings`, and a `verdict` to show if there are none."""
    study = _study(run)
    errors = study.train.outputs.reshape(len(study.train), -1) - study.target_columns
    findings = check_layers(layer_health(run.model.layers(), study.train.X, errors))
    if study.train.loss.mean() < SOLVED * study.train.baseline.mean():
        # Neurons that are sure of the right answer saturate too, and that does no harm.
        findings = [found for found in findings if found.code != "saturated_units"]
    # The playground's own split is random, so it is never the suspect.
    findings += [found for found in check_split(study) if found.code == "overfitting"]
    # A network that is still improving has not shown yet what it can fit.
    if not findings and _has_stalled(run):
        findings = check_underfitting(study)
    if not run.now.epoch:
        verdict = "Press play. Overfitting, dead neurons and other faults will show up here."
    elif is_learning(study):
        verdict = "No faults found. On the test points, the network beats guessing."
    else:
        verdict = "So far the network is no better than guessing on the test points."
    advised = [asdict(Finding(code, text, [], _ADVICE[code])) for code, text, *_ in findings]
    return {"findings": advised, "verdict": verdict}


def _has_stalled(run: Run) -> bool:
    halfway = bisect.bisect_left(run.checkpoints, run.now.epoch / 2, key=lambda each: each.epoch)
    improved = run.now.train_loss < (1 - STALLED) * run.checkpoints[halfway].train_loss
    return run.now.epoch >= PATIENCE_EPOCHS and not improved
