"""From a study to a diagnosis: run every check, try the remedies, and give the verdict."""

from clearfit.diagnosis import generalisation
from clearfit.diagnosis.classes import check_imbalance, check_separation
from clearfit.diagnosis.collinearity import check_collinearity
from clearfit.diagnosis.convergence import check_convergence
from clearfit.diagnosis.flexible import check_underfitting
from clearfit.diagnosis.layers import check_layers
from clearfit.diagnosis.leakage import check_leakage
from clearfit.diagnosis.records import Diagnosis
from clearfit.diagnosis.scaling import check_scaling
from clearfit.diagnosis.study import Study
from clearfit.diagnosis.trials import Advisor, Symptom, Trials, treat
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


def examine(study: Study, advise: Advisor, trials: Trials) -> Diagnosis:
    findings = treat(_symptoms(study), advise, trials)
    case, verdict = generalisation.verdict(study, [finding.code for finding in findings])
    return Diagnosis(case, verdict, findings, generalisation.measure(study), study.layers)


# The matrices are small: BLAS would spend longer on waking its threads than on them.
@one_blas_thread()
def _symptoms(study: Study) -> list[Symptom]:
    symptoms = [symptom for check in _CHECKS for symptom in check(study)]
    # Each of these is why another model would do better, and calls for another remedy.
    is_explained = {"overfitting", "leakage"} & {symptom.code for symptom in symptoms}
    underfitting = [] if is_explained else check_underfitting(study)
    struggling = bool(underfitting)
    # In clearfit's own networks, weight decay switches off what a simple table does not need.
    if study.layers and (struggling or not study.traits.designed):
        symptoms += check_layers(study.layers, study.target_power, struggling)
    return symptoms + underfitting
