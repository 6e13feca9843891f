"""Training that was stopped before it had finished."""

import numpy as np

from clearfit.diagnosis.display import figure
from clearfit.diagnosis.study import Study
from clearfit.diagnosis.trials import Symptom


def check_convergence(study: Study) -> list[Symptom]:
    ran_out, count, unit, curve, optimality = study.traits.stopping
    if not ran_out:
        return []
    steps = f" after {count:,} {unit}{'s' * (count != 1)}" if count else ""
    message = f"Training stopped{steps} without converging"
    if optimality is not None:
        message += f", an estimated {optimality:.2g} of its loss from the optimum"
    elif len(curve) > 1:
        last = max(len(curve) // 10, 1)
        before, after = curve[-1 - last], curve[-1]
        # A network's loss creeps down for ever. That is no fault once the creep is negligible.
        if (
            unit == "epoch"
            and len(curve) >= 30
            and abs(before - after) < 0.025 * (curve[0] - after)
        ):
            return []
        message += f"; the loss went from {figure(before)} to {figure(after)} in the last {last}"
    if study.traits.stochastic and study.objective.classifies:
        wrong = np.mean(study.train.outputs.argmax(axis=1) != study.train.targets.y)
        message += f". It still gets {wrong:.1%} of the training rows wrong"
    return [Symptom("not_converged", f"{message}.")]
