"""Which class a user's --positive and --threshold are about."""

from dataclasses import replace

from clearfit.errors import InputError
from clearfit.evaluation.objectives import Objective
from clearfit.tables.names import listed
from clearfit.workflow.roles import class_position
from clearfit.workflow.table_predictor import TablePredictor


def decision(
    model: TablePredictor, positive: object, threshold: float | None
) -> tuple[Objective, float | None]:
    """The objective whose positive class that is, and the threshold if there is a decision."""
    if positive is None and threshold is None:
        return model.objective, None
    model.require_task("classification", "--positive or --threshold")
    assert model.classes_ is not None
    threshold = 0.5 if threshold is None else threshold
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold is a probability, from 0 to 1; got {threshold:g}.")
    if positive is not None:
        return replace(
            model.objective, positive=class_position(model.classes_, positive)
        ), threshold
    if len(model.classes_) > 2:
        raise InputError(
            "--threshold needs --positive, the class that it is for. The classes are "
            f"{listed(model.classes_)}."
        )
    return model.objective, threshold
