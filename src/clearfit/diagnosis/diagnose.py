"""Run every check on a fitted estimator."""

import re
from typing import Any

from sklearn.utils.validation import check_is_fitted

from clearfit.diagnosis import generalisation, traits
from clearfit.diagnosis.classes import check_imbalance, check_separation
from clearfit.diagnosis.collinearity import check_collinearity
from clearfit.diagnosis.convergence import check_convergence
from clearfit.diagnosis.flexible import check_underfitting
from clearfit.diagnosis.layers import estimator_health, layer_findings, layer_health
from clearfit.diagnosis.leakage import check_leakage
from clearfit.diagnosis.records import CODES, Diagnosis, LayerHealth
from clearfit.diagnosis.remedies import Remedies
from clearfit.diagnosis.scaling import check_scaling
from clearfit.diagnosis.study import Study, prepare_study
from clearfit.errors import InputError
from clearfit.network.data import Data
from clearfit.solvers.blas import one_blas_thread

_CHECKS = (
    check_leakage,
    generalisation.check_split,
    check_scaling,
    check_convergence,
    check_imbalance,
    check_separation,
    check_collinearity,
)


def diagnose(model: Any, X: Any, y: Any, X_test: Any = None, y_test: Any = None) -> Diagnosis:
    """Say what is wrong with a fit, show the evidence, and say what to do.

    `model` is a fitted clearfit estimator or scikit-learn's of the same name, alone or at the end
    of a pipeline. `X` and `y` are the rows that it was fitted to. Without test rows, overfitting
    and the split are not judged. The model is left as it is, and large inputs are sampled.
    """
    if (X_test is None) != (y_test is None):
        raise InputError("Pass both X_test and y_test, or neither.")
    if hasattr(model, "diagnosis_"):
        raise InputError("A model from clearfit.fit is diagnosed already: read model.diagnosis_.")
    model, preparation = traits.unwrapped(model)
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if not (traits.is_linear(model) or traits.is_network(model)):
        raise InputError(
            f"diagnose takes a fitted linear model or MLP, not a {type(model).__name__}."
        )
    test = None if X_test is None else (X_test, y_test)
    study = prepare_study(model, (X, y), test, _column_names(X, preparation), preparation)
    if study.classifies and study.test and not study.test.targets.any():
        raise InputError(f"y_test has none of the model's classes, which are {model.classes_}.")
    return examine(study, Remedies(study))


def _column_names(X: Any, preparation: Any) -> list[Any] | None:
    if preparation is None:
        return list(X.columns) if hasattr(X, "columns") else None
    names = traits.prepared_names(preparation)
    if names is None or hasattr(preparation, "feature_names_in_"):
        return names
    # scikit-learn calls an array's columns x0, x1, …, wherever its steps have moved them.
    return [int(name[1:]) if re.fullmatch(r"x\d+", name) else name for name in names]


# The matrices are small: BLAS would spend longer on waking its threads than on them.
@one_blas_thread()
def examine(study: Study, remedies: Remedies) -> Diagnosis:
    findings = [finding for check in _CHECKS for finding in check(study, remedies)]
    # Each of these is why another model would do better, and calls for another remedy.
    if not {"overfitting", "leakage"} & {finding.code for finding in findings}:
        findings += check_underfitting(study, remedies)
    layers, target_power = _measure_network(study)
    if layers:
        underfits = any(finding.code == "underfitting" for finding in findings)
        # The table recipe's weight decay switches off the units that a simple table does not need.
        if underfits or traits.is_network(study.model) or not generalisation.is_learning(study):
            findings += layer_findings(layers, remedies.layers, target_power, struggling=underfits)
    findings.sort(key=lambda finding: CODES.index(finding.code))
    case, verdict = generalisation.verdict(study, [finding.code for finding in findings])
    return Diagnosis(case, verdict, findings, generalisation.measure(study), layers)


def _measure_network(study: Study) -> tuple[list[LayerHealth], float]:
    model, X, targets = study.model, study.train.X, study.train.targets
    if traits.is_network(model):
        return estimator_health(model, X, targets)
    if not hasattr(model, "networks"):
        return [], 1.0
    # A table's mean of networks, on inputs of its own: the first speaks for them all.
    data = Data(model.network_inputs(X), model.network_targets(targets))
    return layer_health(model.networks[0].model_, data), 1.0
