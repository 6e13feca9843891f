"""Score a model's outputs on held-out rows, beside the baseline."""

from typing import Any

import numpy as np

from clearfit.evaluation.metrics import chosen_classes, recalls, standard_errors
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import Scored

_ROWS_TO_STAND_OUT = 30


def assess(
    objective: Objective,
    baseline: np.ndarray,
    classes: np.ndarray | None,
    scored: Scored,
    threshold: float | None = None,
    validation: Scored | None = None,
) -> dict[str, Any]:
    """The part of a summary that is about the test rows."""
    targets, outputs, clusters = scored
    measures = list(objective.measures(targets, outputs, threshold))
    errors = standard_errors(measures, targets, clusters)
    if validation is not None and len(validation.targets) > len(targets) and classes is None:
        # Test rows that miss the rare large errors understate both a score and its spread.
        more, ratio = validation.targets, len(validation.targets) / len(targets)
        for name, error in standard_errors(
            objective.measures(more, validation.outputs), more
        ).items():
            if error is not None and (own := errors[name]) is not None:
                errors[name] = max(own, error * ratio**0.5)
    record = {
        "test_rows": len(targets),
        "test": {measure.name: measure.value for measure in measures},
        "uncertainty": errors,
        "baseline": objective.scores(targets, objective.guesses(baseline, targets), threshold),
    }
    if classes is not None:
        chosen = chosen_classes(outputs, objective.positive, threshold)
        by_class = list(recalls(targets, chosen, [str(label) for label in classes]))
        record["recall"] = {each.name: each.value for each in by_class}
        record["recall_uncertainty"] = standard_errors(by_class, targets, clusters)
        record["class_rows"] = {each.name: each.trials for each in by_class}
    return record


def notes_on_errors(objective: Objective, scored: Scored) -> list[str]:
    """Name what can ruin the scores of a good model: a new class, or a slip in one cell."""
    y, outputs = scored.targets.y, scored.outputs
    if objective.classifies:
        unseen = np.count_nonzero(y < 0)
        note = f"Test rows of a class that no training row has, all counted as wrong: {unseen:,}."
        return [note] if unseen else []
    errors = np.abs(y - outputs) * scored.targets.relative_weights**0.5
    worst = errors.argmax()
    if len(y) < _ROWS_TO_STAND_OUT or errors[worst] <= 3 * np.hypot.reduce(
        np.delete(errors, worst)
    ):
        return []
    return [
        f"One test row has over 90% of the squared error: its target is {y[worst]:.6g}, and its "
        f"prediction {outputs[worst]:.6g}. Look for a slip in that row."
    ]
