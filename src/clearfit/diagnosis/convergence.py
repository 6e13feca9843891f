"""Training that was stopped before it had finished."""

from typing import Any

import numpy as np

from clearfit.diagnosis import traits
from clearfit.diagnosis.display import figure
from clearfit.diagnosis.records import Finding
from clearfit.diagnosis.remedies import Remedies
from clearfit.diagnosis.study import Study


def ran_out(model: Any) -> bool:
    """Whether training ended without meeting its stopping rule."""
    if hasattr(model, "converged_"):
        return not np.all(model.converged_)
    limit = getattr(model, "max_iter", None)
    return limit is not None and _iterations(model) >= limit


def _iterations(model: Any) -> int:
    counts = getattr(model, "n_iter_", None)
    return len(traits.loss_curve(model)) if counts is None else int(np.max(counts))


def check_convergence(study: Study, remedies: Remedies) -> list[Finding]:
    model = study.model
    # With no tolerance, a fixed number of epochs is what the user asked for.
    if not ran_out(model) or getattr(model, "tol", 0) is None:
        return []
    count, curve = _iterations(model), traits.loss_curve(model)
    by_epochs = traits.is_network(model) or traits.is_stochastic(model)
    unit = "epoch" if by_epochs else "iteration"
    message = f"Training stopped after {count:,} {unit}{'s' * (count != 1)} without converging"
    if traits.is_a(model, "Perceptron"):
        message += (
            f"; it still gets {study.train.loss.mean():.1%} of the training rows wrong. "
            "A perceptron settles only where a plane separates the classes"
        )
    elif getattr(model, "optimality_", None) is not None:
        message += f", an estimated {np.max(model.optimality_):.2g} of its loss from the optimum"
    elif len(curve) > 1:
        last = max(len(curve) // 10, 1)
        before, after = curve[-1 - last], curve[-1]
        # A network's loss creeps down for ever. That is no fault once the creep is negligible.
        if by_epochs and len(curve) >= 30 and abs(before - after) < 0.025 * (curve[0] - after):
            return []
        message += f"; the loss went from {figure(before)} to {figure(after)} in the last {last}"
    return [Finding("not_converged", f"{message}.", [], remedies.not_converged(count))]
