"""Training against test error: learning, overfitting, not learning, or a suspect split."""

import numpy as np

from clearfit.diagnosis import sampling, traits
from clearfit.diagnosis.display import figure
from clearfit.diagnosis.records import Errors, Finding
from clearfit.diagnosis.remedies import Remedies
from clearfit.diagnosis.scoring import RMSE, Sample, noise_between, shown, standard_errors_above
from clearfit.diagnosis.study import Study

# Chance alone goes this many standard errors to one side in about 1 fit in 300.
BEYOND_NOISE = 2.75


def measure(study: Study) -> Errors:
    if study.quoted is not None:
        return study.quoted
    metric, train, test = study.metric, study.train, study.test
    known = [shown(metric, losses.mean()) for losses in (train.loss, train.baseline)]
    if test is None:
        return Errors(metric, *known)
    error, baseline = (shown(metric, losses.mean()) for losses in (test.loss, test.baseline))
    noise = noise_between(test.loss, train.loss)
    if metric == RMSE and noise:
        # a² − b² = (a − b)(a + b)
        noise /= error + known[0]
    return Errors(metric, known[0], known[1], error, baseline, noise)


def is_learning(study: Study) -> bool:
    """Whether the model beats the baseline by more than noise, on test rows if there are any."""
    rows = study.test or study.train
    margin = standard_errors_above(rows.baseline, rows.loss, paired=True)
    return margin > 2 and _share_of_baseline(study) < 0.995


def _share_of_baseline(study: Study) -> float:
    rows, quoted = study.test or study.train, study.quoted
    # The sample may lack the few rows that decide the scores of all.
    if quoted and quoted.test and quoted.test_baseline and quoted.test >= quoted.test_baseline:
        return 1.0
    return rows.loss.mean() / rows.baseline.mean() if rows.baseline.any() else 1.0


def check_split(study: Study, remedies: Remedies) -> list[Finding]:
    train, test = study.train, study.test
    if test is None:
        return []
    if message := _repeated_rows(study, test):
        return [Finding("suspicious_split", message, [], remedies.repeated_rows())]
    if _far_lower(test, train) and remedies.split_is_exchangeable:
        message = f"The test rows are easier than the training rows: {_evidence(study)}."
        return [Finding("suspicious_split", message, [], remedies.uneven_split())]
    if not _far_higher(study, test, remedies.is_tuned()):
        return []
    if _can_memorise(study):
        message = f"The model has learned noise in its training rows: {_evidence(study)}."
        return [Finding("overfitting", message, [], remedies.overfitting())]
    if not remedies.split_is_exchangeable:
        return []
    message = (
        f"The test rows are harder than the training rows: {_evidence(study)}. A linear model "
        f"with {train.X.shape[1]} columns cannot overfit {study.n_rows:,} rows by that much."
    )
    return [Finding("suspicious_split", message, [], remedies.uneven_split())]


def _evidence(study: Study) -> str:
    errors = measure(study)
    assert errors.test is not None
    assert errors.test_baseline is not None
    return (
        f"{errors.metric} is {figure(errors.train)} on training rows and {figure(errors.test)} on "
        f"test rows (baseline {figure(errors.test_baseline)}), a gap beyond sampling noise"
    )


def _repeated_rows(study: Study, test: Sample) -> str | None:
    """Test rows copy training rows more often than training rows copy each other."""
    _, position, counts = np.unique(study.fingerprints, return_inverse=True, return_counts=True)
    twinned = (counts[position] > 1).astype(float)
    copied = np.isin(sampling.fingerprints(test.X, test.targets), study.fingerprints).astype(float)
    excess = copied.mean() - twinned.mean()
    # A copy is seen only if its original is among the sampled rows.
    seen = len(study.train) / study.n_rows
    if excess < 0.1 * seen or excess <= 3.5 * noise_between(copied, twinned):
        return None
    return (
        f"About {min(excess / seen, 1):.0%} of the test rows are copies of training rows, beyond "
        "the repeats within the training rows, so the test score is no test."
    )


def _far_lower(test: Sample, train: Sample) -> bool:
    gap = train.loss.mean() - test.loss.mean()
    if gap < 0.2 * train.loss.mean() or gap < 1e-6 * train.baseline.mean():
        return False
    # Were the two sides alike, the test losses would spread as the training losses do. Their own
    # spread is too small whenever they happen to miss the rare large loss.
    cap = np.quantile(train.loss, 0.98)
    usual, found = np.minimum(train.loss, cap), np.minimum(test.loss, cap)
    noise = usual.std() * np.sqrt(1 / len(train) + 1 / len(test))
    standard_errors = 2.5 if gap > 0.35 * train.loss.mean() else 3.3
    return bool(usual.mean() - found.mean() > standard_errors * noise)


def _far_higher(study: Study, test: Sample, tuned: bool) -> bool:
    train = study.train
    # Where the test rows are harder for the baseline too, that much of the gap is not the model's.
    harder = 1.0
    if standard_errors_above(test.baseline, train.baseline, paired=False) > 3.5:
        harder = test.baseline.mean() / max(train.baseline.mean(), 1e-300)
    test_loss = test.loss / harder
    # A healthy fit is already a little better on its own rows.
    if standard_errors_above(test_loss, 1.08 * train.loss, paired=False) < BEYOND_NOISE:
        return False
    # Any flexible model does better on its own rows. The gap matters when it is a large part of
    # what there was to learn, or, for a number, when it more than doubles the typical error.
    error, own, scale = test_loss.mean(), train.loss.mean(), train.baseline.mean()
    if tuned:
        # Validation found that a stiffer model is worse, so only a gross gap is worth a word.
        return bool(error - own > 0.45 * scale and error > 1.5 * own)
    if study.classifies:
        return bool(error - own > 0.2 * scale and error > 1.3 * own)
    least = 1e-6 if traits.is_linear(study.model) else 0.08
    return bool(
        (error - own > 0.12 * scale and error > 1.3 * own)
        or (error - own > least * scale and error > 4 * own)
    )


def _can_memorise(study: Study) -> bool:
    # A linear model's expected gap is about 2 × weights / rows of its error.
    return not traits.is_linear(study.model) or 200 * study.model.coef_.size > study.n_rows


def verdict(study: Study, codes: list[str]) -> tuple[str, str]:
    """Which of the four cases this is, and a sentence that says so."""
    e = measure(study)
    numbers = f"{e.metric} is {figure(e.train)} on training rows"
    if e.test is None or e.test_baseline is None:
        numbers += f", against {figure(e.train_baseline)} for the baseline"
        closing = " Without test rows, overfitting cannot be judged."
    else:
        numbers += (
            f" and {figure(e.test)} on test rows, against {figure(e.test_baseline)} "
            "for the baseline"
        )
        closing = ""
    if study.quoted is None and len(study.train) < study.n_rows:
        numbers += f" (from samples of {len(study.train):,} rows)"
    if "suspicious_split" in codes:
        return "suspicious_split", f"The split is suspect: {numbers}."
    if "overfitting" in codes:
        return "overfitting", f"The model overfits: {numbers}."
    if not is_learning(study):
        rows = study.test or study.train
        if _share_of_baseline(study) < 0.9:
            opening = f"The model's lead on {len(rows):,} rows may be chance"
        else:
            opening = "The model is no better than guessing"
            closing += "" if codes else " It needs more telling columns, or more rows."
        return "not_learning", f"{opening}: {numbers}.{closing}"
    if "leakage" in codes:
        return "learning", f"The score may be too good to be true: {numbers}.{closing}"
    if "underfitting" in codes:
        return "learning", f"The model learns, but less than it could: {numbers}.{closing}"
    return "learning", f"The model learns: {numbers}.{closing}"
