"""The diagnosis of a table fit: findings by original column, and remedies as options of `fit`."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clearfit.diagnosis.classes import BALANCED_ERROR, balanced_mistakes
from clearfit.diagnosis.examine import examine
from clearfit.diagnosis.generalisation import measure
from clearfit.diagnosis.layers import layer_health
from clearfit.diagnosis.records import Change, Diagnosis, Errors, LayerHealth
from clearfit.diagnosis.study import (
    Penalty,
    Sample,
    Stopping,
    Study,
    Traits,
    as_columns,
    draw,
    sample_size,
    weighted_losses,
)
from clearfit.diagnosis.trials import TRIAL_ROWS, WIDEST_NETWORK, Remedy, Symptom, Trials
from clearfit.errors import DivergenceError, InputError
from clearfit.evaluation.rows import Rows, sample_positions
from clearfit.tables import Blocks
from clearfit.workflow.job import Job
from clearfit.workflow.leaks import columns_of, flags
from clearfit.workflow.table_predictor import TablePredictor
from clearfit.workflow.train import train_model

# Each is a quick fit of one fold, on a sample.
_MOST_REFITS = 5
# Beyond this many cells, a refit takes about a sixth of the time of a linear model's whole fit, and
# the model as it stands is compared with only two others.
_LARGE_TRIAL, _MOST_LARGE_REFITS = 500_000, 3
_MOST_NAMED = 6
# The products of this many numbers are as many as a trial's rows can teach.
_MOST_FACTORS = 30
# About what a paragraph of free text is encoded as.
_ENTRIES_OF_A_TEXT = 1000
# What holds where no other model does better.
_UNTRIED = {
    "drift": "Expect the error of the test rows, and fit again as new rows arrive.",
    "not_converged": "The test scores hold, but do not read the weights as the optimum's.",
}


def diagnose_fit(job: Job, model: TablePredictor, summary: Mapping[str, Any]) -> Diagnosis:
    """`model` is the one that was scored, and the verdict quotes its scores from the `summary`."""
    study = _study(job, model)
    clinic = _Clinic(job, model, study)
    return examine(replace(study, quoted=_quoted(study, summary)), clinic.advise, clinic.trials)


def _study(job: Job, model: TablePredictor) -> Study:
    objective, encoder, predictor, options = (
        model.objective,
        model.encoder,
        model.predictor,
        job.options,
    )
    most = sample_size(_row_entries(model))

    def sampled(rows: Rows) -> tuple[Rows, Blocks, Sample]:
        positions, targets = draw(objective, rows.targets, most, options.seed)
        rows = rows.take(positions)
        blocks, outputs = (
            encoder.encode(rows.table, rows.index),
            model.outputs(rows.table, rows.index),
        )
        return rows, blocks, Sample.of(objective, blocks.matrix(), targets, outputs, model.baseline)

    rows, blocks, train = sampled(job.train)
    test = job.test.take(np.flatnonzero(objective.allows(job.test.y)))
    inverse = model.choice.settings.get("C")
    traits = Traits(
        coef=None if predictor.networks else predictor.coef.T,
        tuned=options.model != "perceptron" and options.degree == 1,
        stochastic=options.model in ("sgd", "perceptron"),
        interpreted=True,
        designed=True,
        penalty=Penalty("C", 1 / inverse) if isinstance(inverse, float) else Penalty(),
        stopping=Stopping(not predictor.converged),
        # Separation is confirmed on every row, which a table on disk would make slow.
        may_separate=isinstance(inverse, float) and job.store.in_memory,
    )
    return Study(
        objective,
        traits,
        job.store.count,
        train,
        sampled(test)[2] if len(test) > 1 else None,
        columns_of(rows, encoder.columns),
        feature_name=lambda at: encoder.features[at].columns[0],
        classes=[] if model.classes_ is None else model.classes_.tolist(),
        split="chronological" if _is_tested_later(job) else job.split.kind,
        # A row's date is known when its prediction is needed.
        kept=[*options.keep, *filter(None, [model.time])],
        layers=_layers(model, blocks, train),
        all_rows=lambda: (encoder.encode(job.train.table, job.train.index).matrix(), job.train.y),
    )


def _row_entries(model: TablePredictor) -> int:
    encoder = model.encoder
    return encoder.dense_width + len(encoder.index) + _ENTRIES_OF_A_TEXT * len(encoder.text)


def _is_tested_later(job: Job) -> bool:
    """A test file that follows the training rows in time is meant to differ from them."""
    if job.timing is None or job.timing.clock.column not in job.test.table.names:
        # A time that the model does not use is not read from the file.
        return job.options.time is not None
    return bool(np.mean(job.timing.clock.times(job.test) > job.timing.clock.end) > 0.9)


def _layers(model: TablePredictor, blocks: Blocks, train: Sample) -> list[LayerHealth]:
    """Those of the first network, with errors in units of the target's spread."""
    if not model.predictor.networks:
        return []
    y, fed = as_columns(model.objective, train.targets.y), model.predictor.fed(blocks)
    unit = 1.0 if model.objective.classifies else y.std() or 1.0
    errors = (train.outputs.reshape(y.shape) - y) / unit
    return layer_health(model.predictor.networks[0], fed.dense, errors, fed.lookups())


def _quoted(study: Study, summary: Mapping[str, Any]) -> Errors:
    """The scores of all the rows, where the study has those of samples."""
    key, sampled = study.objective.error_key, measure(study)
    train, test, baseline = (summary[side].get(key) for side in ("train", "test", "baseline"))
    if train is None or test is None or baseline is None:
        return sampled
    naive = summary["naive"] or {}
    return replace(
        sampled,
        train=train,
        test=test,
        test_baseline=baseline,
        naive_rule=naive.get("description", ""),
        naive=naive.get(key),
    )


class _Clinic:
    """Advice in the command's options, and trials of it on one fold of the training rows."""

    def __init__(self, job: Job, model: TablePredictor, study: Study) -> None:
        self.job, self.model, self.study = job, model, study
        objective, cells = model.objective, min(len(job.train), TRIAL_ROWS) * _row_entries(model)
        most = _MOST_LARGE_REFITS if cells > _LARGE_TRIAL else _MOST_REFITS
        self.trials = Trials(self._losses, objective.error_name, objective.error, most)

    def advise(self, symptom: Symptom) -> Iterator[Remedy]:
        options = self.job.options
        match symptom.code:
            case "leakage":
                unsure = [name for name in symptom.columns if name not in options.keep]
                drop, keep = flags("--drop", unsure), flags("--keep", unsure)
                yield Remedy(f"Fit again with {drop}; or, if known beforehand, with {keep}")
            case "suspicious_split" if symptom.cause == "copies":
                yield Remedy(
                    "Leave out --test, so that clearfit keeps copies on one side of its split."
                )
            case "suspicious_split" if self.study.split == "file":
                yield Remedy(
                    "Check that both files were made alike, or join them and leave out --test."
                )
            case "suspicious_split":
                yield Remedy("Fit again with another --seed or a larger --test-size.")
            case "separation":
                drop = flags("--drop", symptom.columns)
                advice = "Check that these columns are known beforehand"
                is_few = len(symptom.columns) < min(_MOST_NAMED, len(self.model.encoder.columns))
                yield Remedy(f"{advice}; if not, fit again with {drop}" if is_few else f"{advice}.")
            case "collinearity":
                for culprits in symptom.all_culprits, symptom.culprits:
                    # Without its dates, a table would be split in another way.
                    if self.model.time not in culprits:
                        drop = flags("--drop", culprits)
                        advice = f"To read weights and importances, fit again with {drop}"
                        yield Remedy(advice, {"drop": [*options.drop, *culprits]}, cosmetic=True)
                yield Remedy(
                    "Keep these columns, and read their weights and importances as a group."
                )
            case "imbalance":
                yield self._threshold()
                yield Remedy("Judge the model by recall and AUC, not by accuracy.")
            case _:
                for wanted in self._other_models(symptom):
                    change = {name: x for name, x in wanted.items() if x != getattr(options, name)}
                    words = " ".join(flags(f"--{name}", [x]) for name, x in change.items())
                    if change:
                        # An optimum is worth reaching for its own sake.
                        is_cosmetic = symptom.code == "not_converged"
                        yield Remedy(f"Fit again with {words}", change, is_cosmetic)
                if symptom.code in _UNTRIED:
                    yield Remedy(_UNTRIED[symptom.code])

    def _other_models(self, symptom: Symptom) -> Iterator[Change]:
        options, width = self.job.options, self.model.encoder.dense_width
        is_linear = self.study.traits.linear
        if symptom.code != "underfitting" or symptom.cause == "linear":
            if options.degree > 1:
                yield {"degree": options.degree - 1}
            if options.model == "ridge":
                yield {"model": "lasso"}
            # The default model has weighed itself against a linear one, and in full.
            if options.model != "auto" or symptom.cause == "linear":
                yield {"model": "linear"}
            return
        if options.degree == 1 and width <= _MOST_FACTORS:
            yield {"degree": 2} if is_linear else {"model": "linear", "degree": 2}
        # The default model has tried the networks already.
        if options.model != "auto" and width <= WIDEST_NETWORK:
            yield {"model": "mlp", "degree": 1}

    def _threshold(self) -> Remedy:
        """At its share of the rows, a class counts as much as each other. No refit is needed."""
        study = self.study
        rarest, rows = study.rarest_class, study.test
        label, threshold = study.classes[rarest], float(f"{study.class_shares[rarest]:.2g}")

        def mistakes(change: Change) -> np.ndarray | None:
            if rows is None:
                return None
            flagged = (rows.outputs[:, rarest] >= threshold) & bool(change)
            return balanced_mistakes(
                rows.targets, np.where(flagged, rarest, rows.outputs.argmax(axis=1))
            )

        options = f"{flags('--positive', [label])} --threshold {threshold:g}"
        return Remedy(
            f"To find more of that class, predict with {options}",
            {"positive": label, "threshold": threshold},
            trials=Trials(mistakes, BALANCED_ERROR),
        )

    def _losses(self, change: Mapping[str, Any]) -> np.ndarray | None:
        job, objective = self.job, self.model.objective
        options = replace(job.options, **change)
        fit, validation = max(job.folds, key=lambda fold: len(fold.fit))
        part = job.take(fit[sample_positions(len(fit), TRIAL_ROWS, options.seed)])
        held = job.train.take(validation).sample(TRIAL_ROWS, options.seed)
        columns = [name for name in self.model.encoder.columns if name not in options.drop]
        part = replace(part, options=options, columns=columns)
        part = replace(part, time_plan=job.timing.plan if job.timing else None)
        try:
            with warnings.catch_warnings(action="ignore"):
                model = train_model(part, options.model, quick=True)
        except (InputError, DivergenceError):
            return None
        return weighted_losses(objective, held.targets, model.outputs(held.table, held.index))
