"""Train one network of the table recipe."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clearfit.learners.ensemble.plans import Plan
from clearfit.learners.ensemble.predictor import Member, NetworkInputs, blank_model
from clearfit.maths.optimisers import Adam
from clearfit.maths.schedules import Cosine
from clearfit.network.data import Data
from clearfit.network.gradient import FullBatch, backpropagate
from clearfit.network.model import Model
from clearfit.network.trainer import Settings, Trainer
from clearfit.workflow.job import sample_positions

# The most inputs that a network holds at a time. More rows than that are fed in pieces.
_PIECE_CELLS = 1 << 23
_CHECKED_ROWS = 10_000
_CHECKS, _PATIENCE = 16, 5
_FIRST_WEIGHTS = 1.7
_WARM_UP = 0.05
# The share of the run that the moving average of the weights looks back over.
_MEMORY = 0.05
_MOST_FOCUS = 4.0


@dataclass(frozen=True)
class Lesson:
    """The training rows, with what is known of their columns. `targets` are as networks learn them.

    `relevance` has a root mean square of 1.
    """

    X: np.ndarray
    targets: np.ndarray
    class_count: int
    inputs: NetworkInputs
    relevance: np.ndarray

    def data(self, inputs: NetworkInputs, rows: np.ndarray) -> Data:
        return Data(inputs.transform(self.X[rows]), self.targets[rows])


class Run(NamedTuple):
    """A network to train on the rows `fit`.

    With `validation` rows it keeps its best weights. Without, it ends after `length`, a share of
    its schedule, where others of its plan were at their best.
    """

    plan: Plan
    fit: np.ndarray
    validation: np.ndarray | None
    seed: int
    length: float = 1.0


class Outcome(NamedTuple):
    """A network, and the share of its schedule at which its weights were taken."""

    network: Member
    length: float


def train_member(lesson: Lesson, run: Run, advance: Callable[[float], None]) -> Outcome:
    """AdamW on a cosine schedule. `advance` is told of each share of the schedule that is done."""
    plan, random = run.plan, np.random.default_rng(run.seed)
    inputs = lesson.inputs if plan.ramp_gain else lesson.inputs.without_ramps()
    pieces_per_epoch = -(-len(run.fit) * inputs.width // _PIECE_CELLS)
    pieces = _pieces(lesson, inputs, run.fit, pieces_per_epoch, random)
    piece, count = next(pieces), plan.epochs * pieces_per_epoch
    model = _first_model(lesson, plan, inputs, piece, random)
    settings = _settings(plan, len(piece.y), count)
    trainer, averaged = Trainer(model, run.seed), model.with_parameters(model.parameters)
    check = None
    if run.validation is not None:
        most = min(_CHECKED_ROWS, _PIECE_CELLS // inputs.width)
        rows = run.validation[sample_positions(len(run.validation), most, 0)]
        check = FullBatch(averaged, lesson.data(inputs, rows))

    losses: list[float] = []
    checks: dict[int, float] = {}
    best, best_end = model.parameters, 0
    for end in _stops(max(1, round(count * run.length)), count):
        while len(losses) < end:
            passes = end - len(losses) if pieces_per_epoch == 1 else 1
            losses += trainer.run(next(pieces) if losses else piece, settings, passes).loss.tolist()
            advance(passes / count)
        averaged.parameters[:] = trainer.averaged_parameters()
        if check:
            checks[end] = check.loss()
        if not check or checks[end] <= min(checks.values()):
            best, best_end = averaged.parameters.copy(), end
        elif sum(later > best_end for later in checks) >= _PATIENCE:
            break
    advance(1 - len(losses) / count)
    network = _member(model.with_parameters(best), _history(losses, checks, pieces_per_epoch))
    return Outcome(network, best_end / count)


def _stops(end: int, count: int) -> list[int]:
    """Where to look at the weights, in a run of `count` passes that is cut short at `end`."""
    return sorted({min(end, -(-count * check // _CHECKS)) for check in range(1, _CHECKS + 1)})


def _pieces(
    lesson: Lesson, inputs: NetworkInputs, rows: np.ndarray, count: int, random: np.random.Generator
) -> Iterator[Data]:
    """The rows in `count` random pieces of one size, over and over."""
    if count == 1:
        yield from itertools.repeat(lesson.data(inputs, rows))
    while True:
        for piece in np.resize(random.permutation(rows), (count, -(-len(rows) // count))):
            yield lesson.data(inputs, np.sort(piece))


def _first_model(
    lesson: Lesson, plan: Plan, inputs: NetworkInputs, rows: Data, random: np.random.Generator
) -> Model:
    classes = lesson.class_count
    output = {0: "identity", 2: "sigmoid"}.get(classes, "softmax")
    sizes = [inputs.width, *plan.hidden, classes if classes > 2 else 1]
    model = blank_model(sizes, plan.activation, output).initialise(_FIRST_WEIGHTS, random)
    focus = lesson.relevance**plan.focus
    focus = np.minimum(focus / np.sqrt(np.mean(focus**2)), _MOST_FOCUS)
    gains = np.concatenate([plan.column_gain * focus, plan.ramp_gain * focus[inputs.source]])
    model.set_scaling(rows.X.mean(axis=0), gains)
    if classes:
        # Starting at the class shares spares the first steps a rush away from the rare classes.
        odds = np.log(np.bincount(rows.y, minlength=classes) + 0.5)
        model.biases[-1][:] = odds[1] - odds[0] if classes == 2 else odds - odds.mean()
    return model


def _settings(plan: Plan, rows: int, passes: int) -> Settings:
    # Batches of one size: a last one of a few rows would take a whole step on their noise.
    batches = max(-(-rows // plan.batch), min(8, rows))
    batch = -(-rows // batches)
    steps = passes * -(-rows // batch)
    return Settings(
        Adam(0.9, 0.95, 1e-8),
        Cosine(plan.rate, steps, _WARM_UP * steps),
        batch,
        l1=plan.l1,
        weight_decay=plan.decay,
        averaging=1 - 1 / max(2.0, _MEMORY * steps),
    )


def _history(
    losses: list[float], checks: dict[int, float], pieces_per_epoch: int
) -> dict[str, np.ndarray]:
    """By epoch. The validation loss is NaN in the epochs that had no check."""
    epoch = np.arange(len(losses)) // pieces_per_epoch
    history = {"loss": np.bincount(epoch, losses) / np.bincount(epoch)}
    if checks:
        history["validation_loss"] = np.full(epoch[-1] + 1, np.nan)
        history["validation_loss"][epoch[np.array(list(checks)) - 1]] = list(checks.values())
    return history


def _member(model: Model, history: dict[str, np.ndarray]) -> Member:
    """The model as plain arrays, with the scaling of its inputs moved into its first layer."""
    weights, biases = ([a.copy() for a in arrays] for arrays in (model.weights, model.biases))
    weights[0] *= model.scaling.scale[:, None]
    biases[0] -= (model.scaling.centre[:, None] * weights[0]).sum(axis=0)
    activations = model.architecture.activations
    return Member(weights, biases, activations[0], activations[-1], history_=history)


def relevance(network: Member, inputs: np.ndarray, seed: int) -> np.ndarray:
    """How steeply the scores follow each input, in root mean square over the rows."""
    sizes = list(network.model_.architecture.sizes)
    model = blank_model(sizes, network.activation, "identity")
    model.set_weights(network.weights, network.biases)
    # Against targets that are 1 off the scores, the loss's slope is that of the scores.
    scores = model.predict(inputs)
    targets = scores + np.random.default_rng(seed).choice([-1.0, 1.0], scores.shape)
    deltas = backpropagate(model, Data(inputs, targets)).deltas[0]
    slopes = np.sqrt(np.mean(np.square(deltas @ network.weights[0].T), axis=0))
    # The floor gives a column that this network overlooked its chance with the others.
    slopes += 0.02 * slopes.max() or 1.0
    return slopes / np.sqrt(np.mean(slopes**2))
