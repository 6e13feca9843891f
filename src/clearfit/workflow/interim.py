"""Stand-ins, until the diagnosis and the report follow the job's new shape."""

from clearfit.diagnosis.records import Diagnosis
from clearfit.report.records import Evidence


def diagnose_fit(job, model, summary):
    return Diagnosis("", "", [], None)


def gather_evidence(job, model, saved, scored):
    return Evidence(model.target)


def report_html(model):
    return ""
