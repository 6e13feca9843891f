"""The mechanism that tries remedies, with made-up losses in place of fits."""

import numpy as np

from clearfit.diagnosis.trials import Remedy, Symptom, Trials, treat

LOSSES = np.random.default_rng(0).exponential(size=500)


def treated(remedies, most=6):
    """Each change gives the factor on the losses. Also returns the changes that were tried."""
    asked = []

    def refit(change):
        asked.append(change)
        factor = change.get("factor", 1.0)
        return None if factor is None else factor * LOSSES

    symptoms = [Symptom(code, "") for code in remedies]
    return treat(symptoms, lambda s: remedies[s.code], Trials(refit, "loss", most=most)), asked


def scaling(factor, **options):
    return Remedy(f"times {factor}", {"factor": factor}, **options)


def test_the_remedy_that_helps_most_is_the_one_printed():
    (finding,), _ = treated({"overfitting": [scaling(x) for x in (0.9, None, 0.5, 2, np.nan)]})
    assert (finding.remedy, finding.change) == ("times 0.5", {"factor": 0.5})
    assert (finding.tried.before, finding.tried.after) == (LOSSES.mean(), LOSSES.mean() / 2)


def test_advice_that_does_not_help_is_not_printed():
    (finding,), _ = treated({"overfitting": [scaling(0.995), scaling(3)]})
    assert (finding.tried, finding.change, "times" in finding.remedy) == (None, {}, False)


def test_a_cosmetic_remedy_need_only_do_no_harm():
    for factor, advice in (1.0, "times 1.0"), (1.5, "keep"):
        (finding,), _ = treated({"collinearity": [scaling(factor, cosmetic=True), Remedy("keep")]})
        assert finding.remedy == advice


def test_findings_come_in_order_of_harm_after_doubts_about_the_scores():
    findings, _ = treated(
        {
            "collinearity": [],
            "dead_units": [scaling(0.9)],
            "underfitting": [scaling(0.2)],
            "leakage": [Remedy("drop")],
        }
    )
    assert [f.code for f in findings] == ["leakage", "underfitting", "dead_units", "collinearity"]


def test_the_refits_are_bounded_and_never_repeated():
    many = [scaling(x) for x in np.linspace(0.9, 0.1, 20)]
    findings, asked = treated({"dead_units": many, "underfitting": many}, most=4)
    assert len(asked) == 4
    assert findings[0].tried == findings[1].tried
