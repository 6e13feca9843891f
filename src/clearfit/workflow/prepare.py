"""From a table to a job: find the task, hold out test rows, and check that it can be learned."""

from dataclasses import replace

import numpy as np

from clearfit.errors import InputError
from clearfit.evaluation.clock import repeating_time
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import Rows, RowStore
from clearfit.tables import ReadOptions, Schema, Table, read_like, read_target
from clearfit.tables.encode.drift import Watch
from clearfit.tables.names import listed, match_names
from clearfit.tables.read.stream import MissingColumnsError
from clearfit.workflow.job import Job, Split
from clearfit.workflow.options import Options, Source, source_name
from clearfit.workflow.roles import Roles, RowCounts, class_position, refuse_rows
from clearfit.workflow.split_rule import choose_split, count_copies

_FEWEST_ROWS = 5
# Class shares that differ by more than this between the two sides are not the same mix.
_SAME_MIX = 0.05
_NOT_FEATURES = {
    "group": "it names the groups, and new rows will be of other groups",
    "weight": "it holds the rows' weights",
    "exposure": "it is the exposure, to which predictions are proportional",
}


def whole_job(
    table: Table, target: str, options: Options, numbers: np.ndarray | None = None
) -> Job:
    """The job in which every row is for training. `numbers` are as for `Roles.read`."""
    options, name = _with_true_names(options, table), table[target].name
    for option, column in options.roles.items():
        if column == name:
            raise InputError(f"{name!r} is the target, so it cannot be --{option} as well.")
    roles, task_reason = _roles(table, name, options)
    rows, counts = roles.read(table, numbers)
    roles.require_some(counts)
    if len(rows) < _FEWEST_ROWS:
        raise InputError(
            f"Only {len(rows)} of the rows have a value of {name!r}. Fitting and testing a model "
            f"takes at least {_FEWEST_ROWS}."
        )
    dropped = dict(table.dropped)
    for option, column in options.roles.items():
        if option in _NOT_FEATURES and column not in options.keep:
            dropped[column] = _NOT_FEATURES[option]
    columns = [column for column in table.names if column != name and column not in dropped]
    if not columns:
        raise InputError(f"The table has no column besides {name!r} to predict it from.")
    objective = _objective(rows, roles, options, task_reason, numbers)
    rule, splitter = choose_split(rows, name, objective.classifies, columns, options)
    if rule.time in columns:
        kept = options.keep
        for column in repeating_time(rows, rule.time, [x for x in columns if x not in kept]):
            dropped[column] = f"it counts the time that {rule.time!r} gives"
            columns.remove(column)
    how = rule.description
    if splitter.kind == "stratified":
        how = "; ".join(filter(None, ["at random", how]))
    job = Job(
        roles,
        objective,
        columns,
        options,
        store=RowStore.of(rows),
        test_store=RowStore.of(rows.take(slice(0))),
        rule=rule,
        splitter=splitter,
        split=Split(splitter.kind, how),
        counts=counts,
        task_reason=task_reason,
        dropped=dropped,
        notes=list(table.notes),
    )
    return _with_training_classes(job)


def _with_true_names(options: Options, table: Table) -> Options:
    """Spell the columns in the options as the table does."""
    if both := match_names(options.keep, options.drop):
        raise InputError(f"{listed(both)} cannot be --keep and --drop.")
    keep, text = (tuple(table[n].name for n in names) for names in (options.keep, options.text))
    roles = {option: table[name].name for option, name in options.roles.items()}
    return replace(options, keep=keep, text=text, **roles)  # type: ignore[arg-type]


def _roles(table: Table, name: str, options: Options) -> tuple[Roles, str]:
    """The roles, and why the task is what it is."""
    implied = "--exposure" if options.exposure else "--loss" if options.loss != "auto" else ""
    if implied and (options.task == "classification" or table[name].kind == "text"):
        raise InputError(f"{implied} is for a target of numbers, and {name!r} is taken as classes.")
    target = read_target(table[name], task=options.task or ("regression" if implied else None))
    reason = f"{implied} is for numbers" if implied and not options.task else target.reason
    classes = None
    if target.classes:
        # Text labels are kept as Python strings, as scikit-learn keeps those of a frame.
        classes = np.array(target.classes, object if isinstance(target.classes[0], str) else None)
    return Roles(name, classes, options.weight, options.exposure), reason


def _objective(
    rows: Rows, roles: Roles, options: Options, task_reason: str, numbers: np.ndarray | None
) -> Objective:
    """Under `--loss auto` it starts as squared error."""
    if roles.classes is not None:
        if options.log_target:
            raise InputError(
                f"--log-target is for regression, but {roles.target!r} is taken as classes "
                f"({task_reason}). For numbers, add --task regression."
            )
        if options.positive is not None:
            positive = class_position(roles.classes, options.positive)
        else:
            sizes = np.bincount(rows.y, rows.targets.weights, len(roles.classes))
            positive = len(sizes) - 1 - int(sizes[::-1].argmin())
        return Objective("log_loss", len(roles.classes), positive)
    if options.positive is not None:
        raise InputError(f"--positive is for classes, but the task is regression ({task_reason}).")
    lowest = float(rows.y.min())
    objective = Objective(
        "squared" if options.loss == "auto" else options.loss,
        log_shift=float(lowest <= 0) if options.log_target else None,
        lowest=0.0 if lowest >= 0 else -np.inf,
    )
    flag = "--log-target" if options.log_target else f"--loss {objective.name}"
    need, found = ("above zero", "is not") if options.loss == "gamma" else ("of zero or more", "")
    outside = rows.index[~objective.allows(rows.y)]
    refuse_rows(
        f"{flag} needs a target {need}, and {roles.target!r} {found or 'is negative'}",
        outside if numbers is None else numbers[outside],
        "--loss tweedie allows zeros." if lowest == 0 else "",
    )
    return objective


def held_out(whole: Job) -> Job:
    """The job with a share of its rows kept apart for testing."""
    train, test = whole.splitter.hold_out(whole.options.test_size)
    job = replace(whole.take(train), test_store=RowStore.of(whole.train.take(test)), whole=whole)
    if job.split.kind == "stratified":
        how = job.split.description.replace("at random", f"at random, {_mix(job)}", 1)
        job = replace(job, split=Split("stratified", how))
    return _with_training_classes(job)


def _mix(job: Job) -> str:
    """Whether the two sides have the same mix of targets, which large sets of copies can upset."""
    if job.classes is not None:
        train, test = (
            np.bincount(rows.y, minlength=len(job.classes)) / len(rows)
            for rows in (job.train, job.test)
        )
        worst = np.abs(train - test).argmax()
        if abs(train - test)[worst] > max(_SAME_MIX, 1 / len(job.test)):
            return (
                f"with {str(job.classes[worst])!r} in {train[worst]:.0%} of the training rows "
                f"and {test[worst]:.0%} of the test rows"
            )
    return "with the same mix of targets on both sides"


def _with_training_classes(job: Job) -> Job:
    """Forget the classes that no training row has: test rows must shape nothing."""
    if job.classes is None:
        return job
    learned = np.bincount(job.train.y, minlength=len(job.classes)) > 0
    if learned.all():
        return job
    renumbered = np.where(learned, np.cumsum(learned) - 1, -1)

    def renumber(rows: Rows) -> Rows:
        return replace(rows, targets=replace(rows.targets, y=renumbered[rows.y]))

    positive = renumbered[job.objective.positive]
    if positive < 0:
        positive = np.bincount(renumbered[job.train.y]).argmin()
    return replace(
        job,
        roles=job.roles._replace(classes=job.classes[learned]),
        objective=Objective("log_loss", int(learned.sum()), int(positive)),
        store=job.store.then(renumber),
        test_store=job.test_store.then(renumber),
    )


def require_variety(job: Job) -> None:
    if job.train.y.min() == job.train.y.max():
        raise InputError(
            f"{job.target!r} has a single value in the training rows, so there is nothing to "
            f"learn. The split is {job.split.kind}: {job.split.description}."
        )


def with_test_file(job: Job) -> Job:
    options, watch = job.options, Watch(job.encoder, job.rule.time)
    rows, counts, notes = read_test_rows(
        options.test, options.reading, job.train.table.schema, job.encoder.columns, job.roles, watch
    )
    notes += [*counts.notes, *(drift.message for drift in watch.findings())]
    compared = [*job.encoder.columns, job.target]
    if job.store.in_memory and (copies := count_copies(rows, job.train, compared)):
        notes.append(
            f"{copies:,} of {len(rows):,} rows repeat a training row, which flatters the scores."
        )
    how = f"tested on {source_name(options.test)}; in validation, {job.split.description}"
    return job.amended(
        test_store=RowStore.of(rows),
        split=Split("file", how),
        notes=[*job.notes, *(f"In the test file: {note}" for note in notes)],
    )


def read_test_rows(
    data: Source,
    reading: ReadOptions,
    schema: Schema,
    features: list[str],
    roles: Roles,
    watch: Watch,
) -> tuple[Rows, RowCounts, list[str]]:
    """The rows of `data` that can be scored, and notes on reading them. The `watch` sees them."""
    notes = []
    try:
        table = read_like(data, schema, list(dict.fromkeys([*features, *roles.columns])), reading)
    except MissingColumnsError as error:
        # Standard input cannot be read twice.
        if error.columns != [roles.weight] or roles.weight in features or source_name(data) == "-":
            raise
        notes.append(f"These rows have no column {roles.weight!r}, so they all count equally.")
        roles = roles._replace(weight=None)
        table = read_like(data, schema, list(dict.fromkeys([*features, *roles.columns])), reading)
    watch.see(table)
    rows, counts = roles.read(table)
    roles.require_some(counts)
    if not len(rows):
        raise InputError(f"No row of the test data has a value of {roles.target!r} to score.")
    if roles.classes is not None and rows.y.max() < 0:
        labels = dict.fromkeys(table[roles.target].labels(rows.index))
        raise InputError(
            f"The test data has none of the model's classes. Its {roles.target!r} holds "
            f"{listed(labels)}, and the classes are {listed(roles.classes)}."
        )
    return rows, counts, notes + table.notes
