"""Measure what the report shows, once, while the rows are at hand.

Errors and importance belong to the model that was scored, on rows that it has not seen. Effects,
coefficients and words belong to the model that is saved.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from clearfit.diagnosis.matrices import largest
from clearfit.evaluation.rows import Rows, Scored
from clearfit.learners.contributions import contributions
from clearfit.report import probing, summaries
from clearfit.report.effects import measure_effects
from clearfit.report.records import Coefficients, Evidence, Losses, PenaltyPath, Words
from clearfit.tables import Blocks, Column, Table
from clearfit.tables.encode.terms import Terms
from clearfit.workflow.job import Job
from clearfit.workflow.report import class_names, validation_metric
from clearfit.workflow.table_predictor import TablePredictor
from clearfit.workflow.terms import LinearTerms, linear_terms

# The rows that tell how much each feature varies.
_ENCODED_ROWS = 5000
_EFFECT_COLUMNS, _WORDS = 12, 20
# Each prediction costs the width of the table, so a very wide one gets fewer effects.
_EFFECT_WIDTH = 12_000
_EXPLAINED_ROWS = 200


def gather_evidence(
    job: Job, model: TablePredictor, saved: TablePredictor, scored: Scored
) -> Evidence:
    """`scored` has the outputs of `model` for the test rows; `saved` may have seen those."""
    fitted, rng = (
        job.whole if job.whole and saved is not model else job,
        np.random.default_rng(job.options.seed),
    )
    some = fitted.train.sample(_ENCODED_ROWS, job.options.seed)
    terms, blocks = linear_terms(saved), saved.encoder.encode(some.table, some.index)
    evidence = Evidence(
        model.target,
        coefficients=_coefficients(saved, terms, blocks),
        words=_words(saved, terms, blocks),
        path=_path(model, job.train.sample(_ENCODED_ROWS, job.options.seed)),
        losses=_losses(model),
    )
    # A class that training never saw has no probability to examine.
    test = job.test.take(np.flatnonzero(model.objective.allows(job.test.y)))
    if not len(test):
        return evidence
    _add_errors(evidence, model, scored)

    def some_of(rows: Rows, most: int) -> Rows:
        return rows.take(probing.shuffled_positions(len(rows), len(saved.columns), most, rng))

    # After a split by time or group, the test rows lack some values: a column may not vary at all.
    donors = some_of(job.train, probing.SCORED_ROWS) if job.train.table is test.table else None
    test = some_of(test, probing.SCORED_ROWS)
    probe = _probe(model, test)
    values = None if donors is None else np.vstack([probe.rows, _probe(model, donors).rows])
    evidence.importance = probing.measure_importance(
        probe, test.targets, rng, values, _candidates(model, test)
    )

    names = [
        x for x in evidence.importance.names if x in saved.columns and x not in saved.encoder.text
    ]
    rows = some_of(fitted.train, probing.AVERAGED_ROWS)
    probe = replace(_probe(saved, rows), population=fitted.store.count)
    most = int(np.clip(_EFFECT_WIDTH // probe.width, 3, _EFFECT_COLUMNS))
    leading = [saved.columns.index(name) for name in names[:most]]
    evidence.effects = measure_effects(probe, leading, rows.targets.weights) if leading else []
    return evidence


def _candidates(model: TablePredictor, rows: Rows) -> np.ndarray | None:
    """Of very many columns, those with the largest contributions, and that of a trend."""
    if len(model.columns) <= probing.MEASURED_COLUMNS:
        return None
    blocks = model.encoder.encode(rows.table, rows.index[:_EXPLAINED_ROWS])
    sizes = np.abs(contributions(model.predictor, blocks, model.encoder)[0]).sum(axis=(0, 2))
    if model.trend is not None:
        sizes[model.columns.index(model.trend.column)] = np.inf
    return largest(sizes, probing.MEASURED_COLUMNS)


def _add_errors(evidence: Evidence, model: TablePredictor, scored: Scored) -> None:
    classes, positive = class_names(model), model.objective.positive
    if not classes:
        evidence.residuals = summaries.summarise_residuals(scored.targets.y, scored.outputs)
        return
    known = np.flatnonzero(scored.targets.y >= 0)
    targets, outputs = scored.targets.take(known), scored.outputs[known]
    evidence.confusion = summaries.summarise_confusion(targets.y, outputs.argmax(axis=1), classes)
    evidence.calibration = summaries.summarise_calibration(targets, outputs, classes, positive)
    if len(classes) == 2:
        evidence.thresholds = summaries.summarise_thresholds(
            targets, outputs[:, positive], positive, classes[positive], model.baseline[positive]
        )


def _probe(model: TablePredictor, rows: Rows) -> probing.Probe:
    encoder, columns = model.encoder, [rows.table[name] for name in model.columns]

    def table_of(values: np.ndarray, chosen: slice = slice(None)) -> Table:
        changed = {
            c.name: Column(c.name, c.kind, np.asarray(cells, c.values.dtype), c.levels, c.keys)
            for c, cells in zip(columns[chosen], values.T, strict=True)
        }
        return replace(rows.table, columns=changed, rows=len(values))

    def predict(values: np.ndarray) -> np.ndarray:
        return model.outputs(table_of(values)).reshape(len(values), -1)

    def labels(at: int, codes: np.ndarray) -> list[str]:
        """As the model pools them, so that a rare value or an id is never shown."""
        return (
            encoder.level_names(table_of(codes[:, None], slice(at, at + 1)), columns[at].name) or []
        )

    def variable(at: int) -> probing.Variable:
        name = columns[at].name
        if name not in encoder.descriptions:
            return probing.Variable(name, "fixed" if name == model.exposure else columns[at].kind)
        kind = columns[at].kind if name in numeric else "text"
        return probing.Variable(name, kind, partial(labels, at))

    numeric = set(encoder.numeric)
    values = np.array([column.at(rows.index) for column in columns], np.float64).T
    variables = [variable(at) for at in range(len(columns))]
    classes = class_names(model)
    return probing.Probe(predict, variables, values, classes, model.objective, is_thread_safe=True)


def _unit(model: TablePredictor) -> str:
    target = model.target + (f" per unit of {model.exposure}" if model.exposure else "")
    return summaries.score_unit(model.objective, target, class_names(model))


def _coefficients(model: TablePredictor, terms: LinearTerms, blocks: Blocks) -> Coefficients | None:
    """Of all but the free text, whose words have a chart of their own."""
    steps = (model.encoder.scales * blocks.spreads())[: blocks.offsets[-1]]
    is_shown = np.ones(len(steps), bool)
    for feature, group in terms.fallbacks.items():
        share = np.mean(blocks.index[:, group] < 0)
        is_shown[feature], steps[feature] = share > 0, steps[feature] * share**0.5
    shown, is_partial = np.flatnonzero(is_shown), bool(model.predictor.networks)
    if not len(shown) or (is_partial and not terms.values.any()):
        return None
    found = summaries.summarise_coefficients(
        "the model's linear part" if is_partial else model.choice.description,
        _unit(model) + ", apart from its trend and season," * (model.trend is not None),
        lambda at: terms.names[int(shown[at])],
        class_names(model),
        terms.values[shown],
        terms.intercept,
        steps[shown],
    )
    return replace(found, partial=is_partial)


def _words(model: TablePredictor, terms: LinearTerms, blocks: Blocks) -> list[Words]:
    """For each text column, the words whose contributions vary most from row to row."""
    if blocks.sparse is None:
        return []
    first, entries, classes = blocks.offsets[-1], blocks.sparse, class_names(model)
    holders, sums = (
        np.bincount(entries.indices, x, entries.shape[1]) for x in (None, entries.data)
    )
    values = terms.values[first:]
    if values.shape[1] > 1:
        values = values - values.mean(axis=1, keepdims=True)
    # Of three or more classes, a word is shown with the one that it speaks for.
    favoured = values.argmax(axis=1)
    values = values[np.arange(len(values)), favoured]
    sway = np.abs(values) * blocks.spreads()[first:] * (holders > 1)
    found, start = [], 0
    for step in model.encoder.sparse:
        if (
            isinstance(step, Terms)
            and step.unit == "word"
            and sway[start : start + step.width].any()
        ):
            kept = start + largest(sway[start : start + step.width], _WORDS)
            kept = kept[sway[kept] > 0]
            effects = values[kept] * sums[kept] / holders[kept]
            kept, effects = kept[np.argsort(-effects)], np.sort(effects)[::-1]
            words = step.terms.gather(kept - start).to_list()
            labels = [classes[at] for at in favoured[kept]] if len(classes) > 2 else []
            found.append(
                Words(
                    step.column, _unit(model), words, effects, holders[kept] / len(blocks), labels
                )
            )
        start += step.width
    return found


def _path(model: TablePredictor, rows: Rows) -> PenaltyPath | None:
    path, encoder = model.choice.path, model.encoder
    if path is None or len(path.penalties) < 2:
        return None
    features = np.arange(encoder.width) if path.features is None else path.features
    coefs = path.coefs * encoder.encode(rows.table, rows.index).spreads()[features]
    errors, above = (
        np.array([model.objective.error(x) for x in each])
        for each in (path.loss, path.loss + path.std_error)
    )
    return PenaltyPath(
        "the model's linear part" if model.predictor.networks else model.choice.description,
        "α" if path.name == "alpha" else path.name,
        path.chosen,
        path.penalties,
        errors,
        above - errors,
        validation_metric(model),
        *summaries.leading_paths(coefs, lambda at: encoder.features[int(features[at])].name),
    )


def _losses(model: TablePredictor) -> Losses | None:
    history = model.predictor.history
    by_epochs = model.predictor.networks or model.choice.model in ("sgd", "perceptron")
    step = "epoch" if by_epochs else "iteration"
    return summaries.summarise_losses(history, step) if len(history.get("loss", ())) else None
