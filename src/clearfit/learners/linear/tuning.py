"""Choose a linear model's penalty by cross-validation, with the encoder refitted in each fold."""

import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clearfit.evaluation.old_metrics import row_losses
from clearfit.learners.linear.families import Family, families_for
from clearfit.learners.linear.samples import Sample, encode_sample
from clearfit.learners.predictors import Choice, LinearPredictor, Trained, TuningPath
from clearfit.tables import Encoder
from clearfit.workflow.job import Job, Progress, sample_positions

# More folds are used only until this many rows have been validated on, or until one pass over
# the folds takes this many multiplications.
_ENOUGH_VALIDATION_ROWS, _MOST_TUNING_WORK = 3000, 30_000_000
# Beyond this, more rows would barely move the penalty: it is tuned on a sample.
_MOST_TUNING_CELLS = 10_000_000
_TUNING_ROWS_PER_FEATURE = 200
# Of penalties whose losses differ by a smaller share than this, the stronger one is kept.
_TIE = 2e-5


class _EncodedFold(NamedTuple):
    encoder: Encoder
    sample: Sample
    X_validation: np.ndarray
    y_validation: np.ndarray


@dataclass
class TunedLinear:
    """The best penalty of the best family. The final fit is left until it is wanted."""

    family: Family
    penalty: float
    choice: Choice
    validation: list[np.ndarray]
    is_sampled: bool

    def validated_in_full(self, job: Job, y: np.ndarray) -> "TunedLinear":
        """With the first fold's outputs from a fit to all its rows, and not to a sample."""
        fit, validation = job.folds[0]
        encoder = job.encoder("linear", fit)
        sample = encode_sample(job.train.take(fit), y[fit], encoder, self.family.is_least_squares)
        with warnings.catch_warnings(action="ignore"):
            predictor = self.family.predictor(self.family.fit(self.penalty, sample), sample)
        outputs = predictor.outputs(job.train.take(validation).encode(encoder))
        return replace(self, validation=[outputs], is_sampled=False)

    def fit(self, job: Job, y: np.ndarray) -> Trained:
        encoder = job.encoder("linear")
        if job.whole:
            sample = job.whole.sample(encoder, self.family.is_least_squares)
        else:
            sample = encode_sample(job.train, y, encoder, self.family.is_least_squares)
        # Diagnosis reports a fit that did not converge, with a remedy.
        with warnings.catch_warnings(action="ignore"):
            estimator = self.family.fit(self.penalty, sample)
        parameters = estimator.get_params()
        shown = ("alpha", "C", "l1_ratio") if self.choice.path else ()
        self.choice.settings = {
            name: float(parameters[name])
            for name in shown
            if parameters.get(name) and (name != "l1_ratio" or 0 < self.family.l1_ratio < 1)
        }
        predictor = self.family.predictor(estimator, sample)
        return Trained(predictor, self.choice, self.validation, estimator)


def tune_linear(job: Job, y: np.ndarray, model: str, progress: Progress) -> TunedLinear:
    """Tune each family that `model` stands for on the same folds. `y` is on the learned scale."""
    progress("Encoding the folds", 0.0)
    class_count = 0 if job.classes is None else len(job.classes)
    families = families_for(model, job.train_count, class_count, job.options.seed)
    folds = _encoded_folds(job, y, all(family.is_least_squares for family in families.values()))
    is_sampled = folds[0].sample.rows < len(job.folds[0].fit)
    tuned, losses = {}, {}
    for step, (name, family) in enumerate(families.items()):
        progress(f"Tuning {family.description}", (step + 0.5) / (len(families) + 0.5))
        # A weak penalty that fails to converge merely scores badly.
        with warnings.catch_warnings(action="ignore"):
            path, validation = _walk_path(family, folds, job.encoder("linear"))
        label = "logistic" if class_count and model in ("linear", "logistic") else name
        choice = Choice(label, family.description, path=path if len(path.loss) > 1 else None)
        tuned[name] = TunedLinear(family, path.chosen, choice, validation, is_sampled)
        losses[family.description] = float(path.loss[path.penalties == path.chosen][0])
    best = min(tuned.values(), key=lambda candidate: losses[candidate.family.description])
    best.choice.candidates = losses
    return best


def _encoded_folds(job: Job, y: np.ndarray, least_squares: bool) -> list[_EncodedFold]:
    width = job.encoder("linear").width
    most_rows = max(_MOST_TUNING_CELLS // width, _TUNING_ROWS_PER_FEATURE * width)
    folds: list[_EncodedFold] = []
    validated = work = 0
    for fit, validation in job.folds:
        fit = _sample_with_every_class(job, fit, most_rows)
        encoder = job.encoder("linear", fit)
        sample = encode_sample(job.train.take(fit), y[fit], encoder, least_squares)
        X_validation = job.train.take(validation).encode(encoder, sample.X.dtype)
        folds.append(_EncodedFold(encoder, sample, X_validation, y[validation]))
        validated += _evidence(job, validation)
        work += len(sample.y) * encoder.width * _score_count(job)
        if validated >= _ENOUGH_VALIDATION_ROWS or work > _MOST_TUNING_WORK:
            break
    return folds


def _score_count(job: Job) -> int:
    return 1 if job.classes is None or len(job.classes) == 2 else len(job.classes)


def rival_of_the_network(job: Job) -> str:
    """The linear `--model` that `auto` tries.

    Sparse logistic paths are slow on a large table, and gain little where rows far outnumber
    features.
    """
    rows, width = len(job.train), job.encoder("linear").width
    is_large = rows * width * _score_count(job) > _MOST_TUNING_WORK / 10
    return "logistic" if job.classes is not None and is_large and rows > 5 * width else "linear"


def _evidence(job: Job, validation: np.ndarray) -> int:
    """How many rows' worth of evidence a fold gives: a rare class has to be seen often enough."""
    if job.classes is None:
        return len(validation)
    outside_largest_class = len(validation) - np.bincount(job.train.y[validation]).max()
    return min(len(validation), 5 * int(outside_largest_class))


def _sample_with_every_class(job: Job, positions: np.ndarray, most: int) -> np.ndarray:
    if len(positions) <= most:
        return positions
    sample = sample_positions(len(positions), most, job.options.seed)
    if job.classes is not None:
        sample = np.union1d(sample, np.unique(job.train.y[positions], return_index=True)[1])
    return positions[sample]


def _walk_path(
    family: Family, folds: list[_EncodedFold], encoder: Encoder
) -> tuple[TuningPath, list[np.ndarray]]:
    """Weaken the penalty in all folds together until validation has stopped gaining by it."""
    penalties = family.penalties(folds[0].sample)
    y = np.concatenate([fold.y_validation for fold in folds])
    losses: list[float] = []
    errors, first_fold_fits = [], []
    best, best_outputs = 0, []
    for step, fits in enumerate(
        zip(*(family.path(f.sample, penalties) for f in folds), strict=True)
    ):
        outputs = [fit.outputs(fold.X_validation) for fit, fold in zip(fits, folds, strict=True)]
        by_row = row_losses(y, np.concatenate(outputs))
        losses.append(float(by_row.mean()))
        errors.append(float(by_row.std() / len(y) ** 0.5))
        first_fold_fits.append(fits[0])
        if step == 0 or losses[step] < (1 - _TIE) * losses[best]:
            best, best_outputs = step, outputs
        if _is_spent(losses, best, family.patience(folds[0].sample)):
            break
    path = TuningPath(
        penalties=penalties[: len(losses)],
        loss=np.array(losses),
        std_error=np.array(errors),
        coefs=_coefs_by_feature(first_fold_fits, folds[0].encoder, encoder),
        chosen=float(penalties[best]),
        name=family.penalty_name,
    )
    return path, best_outputs


def _is_spent(losses: list[float], best: int, patience: int) -> bool:
    """Whether the loss has passed its low point, or has fallen and then levelled off."""
    if len(losses) <= patience + 2:
        return False
    earlier_best = min(losses[:-patience])
    recent_gain, whole_gain = earlier_best - min(losses[-patience:]), losses[0] - losses[best]
    return recent_gain <= 1e-3 * min(whole_gain, losses[best]) and losses[-1] != losses[0]


def _coefs_by_feature(fits: list[LinearPredictor], fitted: Encoder, final: Encoder) -> np.ndarray:
    """A fold's coefficients under the final encoder's features, which may differ a little."""
    stacked = np.stack([fit.coef_ for fit in fits])
    coefs = stacked[:, 0] if stacked.shape[1] == 1 else np.linalg.norm(stacked, axis=1)
    position = {feature.name: index for index, feature in enumerate(fitted.features)}
    padded = np.column_stack([coefs, np.zeros(len(fits))])
    return padded[:, [position.get(feature.name, -1) for feature in final.features]]
