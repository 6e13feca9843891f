"""Epochs of stochastic gradient descent, and when to stop them."""

from typing import NamedTuple

import numpy as np

from clearfit.errors import DivergenceError
from clearfit.kernels.linear.predict import predict_rows
from clearfit.kernels.linear.stochastic import total_loss
from clearfit.kernels.threads import map_parts
from clearfit.maths.finite import require_finite
from clearfit.solvers.design import Matrix
from clearfit.solvers.online.epochs import Epochs, Window
from clearfit.solvers.online.iterate import Iterate, Task
from clearfit.solvers.online.steps import StepPlan

_LEAST_SHARED_ENTRIES = 100_000
# A model that is this many times worse than predicting zero has blown up.
_BLOWN_UP = 1e3
# A rate that keeps halving keeps gaining a little, so under "auto" a smaller tol would never stop.
_LEAST_TOL = 1e-6
_UNBOUNDED = ("squared_error", "squared_hinge", "squared_epsilon_insensitive")
# A perceptron's loss wanders on the way to a perfect fit, so while it is wrong on few rows it
# gets this many visits before a stall counts.
_PERCEPTRON_VISITS = 300_000


class Output:
    """One output's iterate, and how its training goes."""

    def __init__(self, iterate: Iterate, rows: np.ndarray | slice) -> None:
        self.iterate = iterate
        targets, weights = iterate.task.at(rows)
        self.weight = float(weights.sum()) if len(weights) else len(targets)
        self.zero_loss = total_loss(iterate.rule, np.zeros(len(targets)), targets, weights)
        self.pace, self.best, self.stalls, self.updates, self.steps = 1.0, np.inf, 0, 0, 0
        self.converged = False
        self.loss = self.objective = self.validation_loss = 0.0


class Validation(NamedTuple):
    """The positions of the rows to train on and of those to stop by."""

    train: np.ndarray
    test: np.ndarray


class SGDTraining:
    """`models` and `pasts` have a row per task, as an `Iterate` takes them; `done` counts steps."""

    def __init__(
        self,
        plan: StepPlan,
        X: Matrix,
        tasks: list[Task],
        models: np.ndarray,
        pasts: np.ndarray | None,
        done: float,
        rng: np.random.Generator | None,
        validation: Validation | None = None,
    ) -> None:
        self.plan, self.options, self.done, self._X = plan, plan.options, done, X
        self._starts, self._validation = models, validation
        self._rows = validation.train if validation else slice(None)
        self._epochs = Epochs(plan.X, rng, validation.train if validation else None)
        self._test = X[validation.test] if validation else X
        self.outputs = [
            Output(Iterate(task, plan.rule, plan.columns, model, past), self._rows)
            for task, model, past in zip(
                tasks, models, [None] * len(tasks) if pasts is None else pasts, strict=True
            )
        ]
        self.history: dict[str, list[float]] = {"loss": [], "learning_rate": []}
        if validation:
            self.history["validation_loss"] = []

    def run(self, until_perfect: bool) -> None:
        """Up to `max_iter` epochs. `until_perfect` counts only a faultless epoch as converged."""
        active = self.outputs
        for _ in range(self.options.max_iter):
            updates = self.epoch(active, self.options.max_iter * self._epochs.n_rows)
            active = [
                output
                for output, count in zip(active, updates, strict=True)
                if not self._is_finished(output, count if until_perfect else None)
            ]
            if not active:
                break

    def epoch(self, active: list[Output], horizon: float | None) -> list[int]:
        """One pass for each of these outputs. Gives the number of updates that each made."""
        length, average = self._epochs.n_rows, self.options.average
        for window in self._epochs:
            rates = self.plan.rates(self.done, len(window.rows), length, horizon)
            self._learn(active, window, rates, average - 1.0 - self.done if average else np.inf)
            self.done += len(window.rows)
        updates = [self._tally(output) for output in active]
        outputs = self.outputs
        self.history["loss"].append(sum(output.objective for output in outputs) / len(outputs))
        self.history["learning_rate"].append(rates[-1] * max(output.pace for output in active))
        if self._validation:
            losses = [output.validation_loss for output in outputs]
            self.history["validation_loss"].append(sum(losses) / len(losses))
        return updates

    def _learn(
        self, active: list[Output], window: Window, rates: np.ndarray, unaveraged: float
    ) -> None:
        def learn(output: Output) -> None:
            output.iterate.learn(window, rates * output.pace, unaveraged)

        if self._X.size * len(rates) >= _LEAST_SHARED_ENTRIES * self._X.shape[0]:
            map_parts(learn, active)
        else:
            for output in active:
                learn(output)

    def _tally(self, output: Output) -> int:
        output.loss, updates = output.iterate.take_tally()
        output.updates += updates
        output.steps += self._epochs.n_rows
        with np.errstate(over="ignore", invalid="ignore"):
            penalty = self.plan.penalty_at(output.iterate.coef())
        output.objective = float(output.loss / self._epochs.n_rows + penalty)
        if not output.objective < np.inf:
            require_finite(self._X, "X")
            self._diverge("the loss overflowed")
        if self._validation:
            output.validation_loss = self._test_loss(output.iterate, self._validation.test)
        return updates

    def scores(self, X: Matrix, model: np.ndarray) -> np.ndarray:
        scores, finite = predict_rows(X, model[None, :-1], model[-1:])
        if not finite:
            require_finite(X, "X")
        return scores[:, 0]

    def _test_loss(self, iterate: Iterate, rows: np.ndarray) -> float:
        """1 − R² for a regression, and the share of mistakes for a class."""
        scores = self.scores(self._test, iterate.model())
        targets, _ = iterate.task.at(rows)
        weights = None if iterate.task.weight is None else iterate.task.weight[rows]
        if iterate.task.label is not None:
            return float(np.average((scores > 0) != (targets > 0), weights=weights))
        variance = np.average(
            (targets - np.average(targets, weights=weights)) ** 2, weights=weights
        )
        return float(np.average((scores - targets) ** 2, weights=weights) / (variance or 1.0))

    def _is_finished(self, output: Output, mistakes: int | None) -> bool:
        options, length = self.options, self._epochs.n_rows
        output.converged = mistakes == 0
        if options.tol is None or output.converged:
            return options.tol is not None
        watched, tol = output.objective, options.tol
        if self._validation:
            watched = output.validation_loss
        elif options.learning_rate == "auto":
            first = self.history["loss"][0]
            tol = max(tol, _LEAST_TOL) * max(watched, 1e-4 * first)
        output.stalls = output.stalls + 1 if watched >= output.best - tol else 0
        output.best = min(output.best, watched)
        if output.stalls and options.learning_rate == "auto":
            output.pace /= 2
        if output.stalls < options.patience:
            return False
        if options.learning_rate == "adaptive" and options.eta0 * output.pace > 1e-6:
            output.pace, output.stalls = output.pace / 5, 0
            return False
        output.converged = mistakes is None or self._validation is not None
        hopeful = mistakes is not None and mistakes <= 20 + length / 10
        return output.converged or not hopeful or output.steps >= _PERCEPTRON_VISITS

    def check_stable(self, typical_loss: float = 0.0) -> None:
        """Raise if a literal rate has left a model far worse than none, or than its start."""
        if self.options.learning_rate == "auto" or self.options.loss not in _UNBOUNDED:
            return
        for output, start in zip(self.outputs, self._starts, strict=True):
            limit = _BLOWN_UP * max(output.zero_loss, typical_loss * output.weight)
            if output.loss > limit > 0:
                ended = self._loss_of(output.iterate, output.iterate.model())
                if ended > limit and (typical_loss or ended > self._loss_of(output.iterate, start)):
                    self._diverge(f"the mean loss grew to {ended / output.weight:.1e}")

    def _loss_of(self, iterate: Iterate, model: np.ndarray) -> float:
        scores = self.scores(self._X, model)[self._rows]
        return total_loss(iterate.rule, np.ascontiguousarray(scores), *iterate.task.at(self._rows))

    def _diverge(self, what: str) -> None:
        epoch = len(self.history["loss"]) + (what == "the loss overflowed")
        raise DivergenceError(
            f"Training diverged by step {self.done:.0f} (epoch {epoch}): {what}. "
            "Use learning_rate='auto', a smaller eta0, or standardised columns."
        )
