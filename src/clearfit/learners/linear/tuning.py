"""The linear learner: choose a penalty by cross-validation, and fit with it."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clearfit.evaluation.progress import Progress, no_progress, part_of
from clearfit.evaluation.rows import Rows, sample_positions
from clearfit.evaluation.tasks import side_by_side
from clearfit.learners.choice import Choice, TuningPath
from clearfit.learners.linear.families import Family, families_for
from clearfit.learners.linear.fitting import Sample
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Examples, Problem, Trained, encoded
from clearfit.solvers.moments import Moments
from clearfit.solvers.search import Trial, choose, search
from clearfit.tables import Blocks, Encoder
from clearfit.tables.encode.keys import remembered
from clearfit.tables.encode.moments import encoded_moments

# More folds are used only until this many rows have been validated on, or until one pass over
# the folds takes this many multiplications.
_ENOUGH_VALIDATION_ROWS, _MOST_TUNING_WORK = 3000, 30_000_000
# An entry of a sparse matrix costs about this many of a dense one.
_SPARSE_COST = 8
# Beyond this, more rows would barely move the penalty: it is tuned on a sample.
_MOST_TUNING_ENTRIES, _MOST_TUNING_ROWS = 10_000_000, 200_000
_TUNING_ROWS_PER_FEATURE = 200
# More entries are held in float32, which still has seven digits for a standardised column.
_MOST_FLOAT64_ENTRIES = 2**24
# Of penalties whose losses differ by a smaller share than this, the stronger one is kept.
_TIE = 2e-5
_CLEAR_RISE = 0.01
# Least squares on a table this large and narrow needs only its moments, and no matrix.
_FEWEST_CELLS_FOR_MOMENTS, _WIDEST_MOMENTS = 2**20, 1000
_FEATURES_ON_PATH = 100
_ROWS_TO_MEASURE = 1000


class _EncodedFold(NamedTuple):
    sample: Sample
    rows: int
    validation: Blocks


@dataclass
class TunedLinear:
    """The best penalty of the best family. The final fit is left until it is wanted.

    `is_sampled` says that the `validation` scores come from fits to a sample of each fold.
    """

    family: Family
    penalty: float
    choice: Choice
    validation: list[np.ndarray]
    is_sampled: bool

    def fit(
        self, problem: Problem, progress: Progress = no_progress, start: Predictor | None = None
    ) -> Predictor:
        """Fit to every row of the problem, and note the estimator's settings in `choice`."""
        progress(f"Fitting {self.family.description}", 0.0)
        sample, means = _all_rows(problem, self.family)
        # Diagnosis reports a fit that did not converge, with a remedy.
        with warnings.catch_warnings(action="ignore"):
            if problem.quick:
                predictor = next(self.family.path(sample, np.array([self.penalty])))
            else:
                predictor = self.family.fit(sample, self.penalty, start)
        if self.choice.path:
            self.choice.settings = {**self.family.settings(self.penalty, sample)}
        return replace(predictor, means=means)


def train_linear(problem: Problem, progress: Progress, model: str) -> Trained:
    tuned = tune_linear(problem, model, part_of(progress, 0.0, 0.8))
    predictor = tuned.fit(problem, part_of(progress, 0.8, 1.0))
    encoder = problem.encoder

    def refit(more: Problem, progress: Progress) -> Predictor:
        # A feature that is new, at position -1, starts at 0.
        known = np.vstack([predictor.coef, np.zeros_like(predictor.intercept)])
        start = replace(predictor, coef=known[more.encoder.positions_in(encoder)])
        return tuned.fit(more, progress, start)

    return Trained(predictor, tuned.choice, tuned.validation, refit)


def tune_linear(problem: Problem, model: str, progress: Progress = no_progress) -> TunedLinear:
    """Tune each family that `model` stands for on the same folds, and keep the best."""
    known = _tuned_so_far(problem)
    if model not in known:
        known[model] = _tune(problem, model, progress)
    return known[model]


@remembered
def _tuned_so_far(problem: Problem) -> dict[str, TunedLinear]:
    """The choice of a loss tunes ridge, and so does the learner that follows it."""
    return {}


def _tune(problem: Problem, model: str, progress: Progress) -> TunedLinear:
    progress("Encoding the folds", 0.0)
    families, folds = families_for(model, problem), _encoded_folds(problem)
    losses: dict[str, float] = {}
    tuned, is_sampled = [], folds[0].rows < len(problem.folds[0].fit)
    for step, (name, family) in enumerate(families.items()):
        progress(f"Tuning {family.description}", (step + 0.5) / (len(families) + 0.5))
        # A weak penalty that fails to converge merely scores badly.
        with warnings.catch_warnings(action="ignore"):
            path, validation = _walk_path(problem, family, folds)
        is_logistic = problem.objective.classifies and model in ("linear", "logistic")
        choice = Choice("logistic" if is_logistic else name, family.description)
        choice.path, choice.candidates = path if len(path.loss) > 1 else None, losses
        tuned.append(TunedLinear(family, path.chosen, choice, validation, is_sampled))
        losses[family.description] = float(path.loss[path.penalties == path.chosen][0])
    return min(tuned, key=lambda candidate: losses[candidate.family.description])


def _all_rows(problem: Problem, family: Family) -> tuple[Sample, np.ndarray]:
    """What the final fit is given, and the features' means."""
    store, width = problem.store, problem.encoder.width
    is_tall = store.count > 20 * width and store.count * width > _FEWEST_CELLS_FOR_MOMENTS
    if family.takes_moments and (is_tall or not store.in_memory) and width <= _WIDEST_MOMENTS:
        moments = store.sum(partial(_moments, problem.encoder))
        return Sample(moments, None, None, moments.weight), moments.mean
    examples = _encoded(problem, np.arange(len(store.sample)), _row_entries(problem))
    sample = Sample.of(examples) if store.in_memory else Sample.of_pieces(problem.pieces())
    return sample, examples.blocks.means()


def _moments(encoder: Encoder, rows: Rows) -> Moments:
    return encoded_moments(encoder, rows.table, rows.y, rows.index, rows.targets.weights)


def _row_entries(problem: Problem) -> float:
    """How many entries a row has in the solver's matrix."""
    blocks = encoded(problem.store.sample.sample(_ROWS_TO_MEASURE, 0), problem.encoder).blocks
    return blocks.width if blocks.narrow else blocks.entries / len(blocks)


def _encoded(problem: Problem, positions: np.ndarray, row_entries: float) -> Examples:
    is_small = len(positions) * row_entries <= _MOST_FLOAT64_ENTRIES
    rows = problem.store.sample.take(positions)
    return encoded(rows, problem.encoder, np.float64 if is_small else np.float32)


def _encoded_folds(problem: Problem) -> list[_EncodedFold]:
    entries, width = _row_entries(problem), problem.encoder.width
    most_rows = min(int(_MOST_TUNING_ENTRIES / entries), _MOST_TUNING_ROWS)
    most_rows = max(most_rows, _TUNING_ROWS_PER_FEATURE * width)
    folds, validated, work, scores = [], 0, 0.0, problem.objective.score_count
    for fit, validation in problem.folds:
        folds.append((_sample_with_every_class(problem, fit, most_rows), validation))
        validated += _evidence(problem, validation)
        work += len(folds[-1][0]) * min(_SPARSE_COST * entries, width) * scores
        if problem.quick or validated >= _ENOUGH_VALIDATION_ROWS or work > _MOST_TUNING_WORK:
            break
    # Each row is encoded once, however many folds it is in.
    used = np.flatnonzero(np.bincount(np.concatenate([rows for fold in folds for rows in fold])))
    examples = _encoded(problem, used, entries)
    return [
        _EncodedFold(
            Sample.of(examples.take(used.searchsorted(fit))),
            len(fit),
            examples.blocks.take(used.searchsorted(validation)),
        )
        for fit, validation in folds
    ]


def _evidence(problem: Problem, validation: np.ndarray) -> int:
    """How many rows' worth of evidence a fold gives: a rare class has to be seen often enough."""
    if not problem.objective.classifies:
        return len(validation)
    outside_largest_class = len(validation) - np.bincount(problem.store.sample.y[validation]).max()
    return min(len(validation), 5 * int(outside_largest_class))


def _sample_with_every_class(problem: Problem, positions: np.ndarray, most: int) -> np.ndarray:
    sample = sample_positions(len(positions), most, problem.seed)
    if problem.objective.classifies and len(positions) > most:
        firsts = np.unique(problem.store.sample.y[positions], return_index=True)[1]
        sample = np.union1d(sample, firsts)
    return positions[sample]


def _walk_path(
    problem: Problem, family: Family, folds: list[_EncodedFold]
) -> tuple[TuningPath, list[np.ndarray]]:
    """Weaken the penalty in all folds together until validation has stopped gaining by it."""

    first = folds[0].sample
    ends_early = family.patience(first) <= 2

    def trials(penalties: np.ndarray) -> Iterator[Trial[tuple[list[np.ndarray], np.ndarray]]]:
        lowest = np.inf
        steps = [partial(next, family.path(fold.sample, penalties)) for fold in folds]
        for _ in penalties:
            fits = side_by_side(steps)
            scores = [fit.scores(fold.validation) for fit, fold in zip(fits, folds, strict=True)]
            targets, outputs = problem.validated(scores)
            losses, coef = problem.objective.row_losses(targets.y, outputs), fits[0].coef
            sizes = coef[:, 0] if coef.shape[1] == 1 else np.linalg.norm(coef, axis=1)
            details = scores, sizes.astype(np.float32)
            yield Trial(loss := targets.mean(losses), targets.standard_error(losses), details)
            # The weaker the penalty, the slower the fit, and a clear rise is not undone.
            if ends_early and loss > (1 + _CLEAR_RISE) * (lowest := min(lowest, loss)):
                return

    curve = search(trials, family.penalties(first), patience=family.patience(first))
    best = choose(curve.penalties, curve.loss, curve.error, tie=_TIE)
    scores, sizes = zip(*curve.details, strict=True)
    importance = (np.abs(sizes[best]) + 0.01 * np.abs(sizes[-1])) * folds[0].validation.spreads()
    leading = np.sort(np.argsort(-importance, kind="stable")[:_FEATURES_ON_PATH])
    path = TuningPath(
        penalties=curve.penalties,
        loss=curve.loss,
        std_error=curve.error,
        coefs=np.array([size[leading] for size in sizes]),
        chosen=float(curve.penalties[best]),
        name=family.penalty_name,
        features=leading,
    )
    return path, scores[best]
