"""Training against test error: learning, overfitting, not learning, or a suspect split."""

import numpy as np

from clearfit.diagnosis.display import figure
from clearfit.diagnosis.noise import BEYOND_NOISE, noise_between, standard_errors_above
from clearfit.diagnosis.records import Errors
from clearfit.diagnosis.study import Sample, Study
from clearfit.diagnosis.trials import Symptom

# One stretch of test rows, on which all forecasts err together, cannot show a smaller lead.
_NEAR_NAIVE = 0.95


def measure(study: Study) -> Errors:
    if study.quoted is not None:
        return study.quoted
    name, error_of = study.objective.error_name, study.objective.error
    train, test = study.train, study.test
    own, guess = error_of(train.loss.mean()), error_of(train.baseline.mean())
    if test is None:
        return Errors(name, own, guess)
    error, gap = error_of(test.loss.mean()), test.loss.mean() - train.loss.mean()
    # In the units of the error, by the ratio of the two gaps.
    noise = noise_between(test.loss, train.loss) * float((error - own) / gap if gap else 0.0)
    return Errors(name, own, guess, error, error_of(test.baseline.mean()), noise)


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


def check_split(study: Study) -> list[Symptom]:
    train, test = study.train, study.test
    if test is None:
        return []
    # clearfit's own splits keep copies on one side.
    if study.split == "file" and (message := _repeated_rows(study, test)):
        return [Symptom("suspicious_split", message, cause="copies")]
    # Later rows, and those of other groups, are meant to differ.
    is_alike = study.split not in ("chronological", "grouped")
    if is_alike and _far_lower(test, train):
        message = f"The test rows are easier than the training rows: {_evidence(study)}."
        return [Symptom("suspicious_split", message)]
    if study.split == "chronological" and _has_drifted(study, test):
        message = f"What held in the past holds less well in the latest rows: {_evidence(study)}."
        return [Symptom("drift", message)]
    if not _far_higher(study, test):
        return []
    if _can_memorise(study, test):
        message = f"The model has learned noise in its training rows: {_evidence(study)}."
        return [Symptom("overfitting", message)]
    message = (
        f"The test rows are harder than the training rows: {_evidence(study)}. A linear model "
        f"with {train.X.shape[1]} columns cannot overfit {study.row_count:,} rows by that much."
    )
    return [Symptom("suspicious_split", message)] if is_alike else []


def _has_drifted(study: Study, test: Sample) -> bool:
    """The typical error has doubled, and what is lost is a noticeable part of what was to learn."""
    own, error = study.train.loss, test.loss.mean()
    times = 2 if study.objective.classifies else 4
    is_large = error > times * own.mean() and error - own.mean() > 0.02 * test.baseline.mean()
    return is_large and standard_errors_above(test.loss, own, paired=False) > BEYOND_NOISE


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
    known = study.fingerprints(study.train)
    _, position, counts = np.unique(known, return_inverse=True, return_counts=True)
    twinned = (counts[position] > 1).astype(float)
    copied = np.isin(study.fingerprints(test), known).astype(float)
    excess = copied.mean() - twinned.mean()
    # A copy is seen only if its original is among the sampled rows.
    seen = len(study.train) / study.row_count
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


def _far_higher(study: Study, test: Sample) -> bool:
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
    if study.traits.tuned:
        # Validation found that a stiffer model is worse, so only a gross gap is worth a word.
        return bool(error - own > 0.45 * scale and error > 1.5 * own)
    if study.objective.classifies:
        return bool(error - own > 0.2 * scale and error > 1.3 * own)
    least = 1e-6 if study.traits.linear else 0.08
    return bool(
        (error - own > 0.12 * scale and error > 1.3 * own)
        or (error - own > least * scale and error > 4 * own)
    )


def _can_memorise(study: Study, test: Sample) -> bool:
    """A linear model's expected gap is about 2 × weights / rows of its loss, while that is small.

    Rows of high leverage can make it many times as large, but not fifty.
    """
    if study.traits.coef is None or (share := study.traits.coef.size / study.row_count) > 0.1:
        return True
    return bool(test.loss.mean() < (1 + 50 * 2 * share) * study.train.loss.mean())


def verdict(study: Study, codes: list[str]) -> tuple[str, str]:
    """Which of the four cases this is, and a sentence that says so."""
    e = measure(study)
    numbers = f"{e.metric} is {figure(e.train)} on training rows"
    if e.test is None or e.test_baseline is None:
        numbers += f", against {figure(e.train_baseline)} for the baseline"
        closing = " Without test rows, overfitting cannot be judged."
    else:
        numbers += f" and {figure(e.test)} on test rows, against "
        if e.naive is not None:
            numbers += (
                f"{figure(e.naive)} for the best rule that needs no model ({e.naive_rule}) and "
            )
        numbers += f"{figure(e.test_baseline)} for the baseline"
        closing = ""
    if study.quoted is None and len(study.train) < study.row_count:
        numbers += f" (from samples of {len(study.train):,} rows)"
    if "suspicious_split" in codes:
        return "suspicious_split", f"The split is suspect: {numbers}."
    if e.naive is not None and e.test is not None and e.test >= e.naive:
        return "not_learning", f"The model is no better than a simple rule: {numbers}."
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
    if e.naive is not None and e.test is not None and e.test > _NEAR_NAIVE * e.naive:
        return "learning", f"The model is hardly better than a simple rule: {numbers}."
    if "drift" in codes:
        return "learning", f"The model learns, but does much worse on later rows: {numbers}."
    if "underfitting" in codes:
        return "learning", f"The model learns, but less than it could: {numbers}.{closing}"
    return "learning", f"The model learns: {numbers}.{closing}"
