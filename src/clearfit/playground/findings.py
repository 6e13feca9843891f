"""The diagnosis of a run as it stands, with remedies that have been tried.

A remedy is a change of settings. Its trial is a new run with those settings, trained for as long as
this one, and judged by the same loss on the same test points.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Generic, Self

import numpy as np

from clearfit.diagnosis.generalisation import check_split
from clearfit.diagnosis.noise import standard_errors_above
from clearfit.diagnosis.records import CODES, Change, Finding
from clearfit.diagnosis.study import Columns, Sample, Study, Traits
from clearfit.diagnosis.trials import Remedy, Symptom, Trials, treat
from clearfit.errors import DivergenceError
from clearfit.evaluation.targets import Targets
from clearfit.playground.actions import Change as Adjustment
from clearfit.playground.history import BaseRun, S, State
from clearfit.playground.wording import advice, loss_figure

# A run has stalled if the second half of this many epochs or more took little off the loss.
PATIENCE_EPOCHS = 100
STALLED = 0.1
# Below this share of the loss of guessing, little is left to learn.
SOLVED = 0.25
# A training loss this many times its start is no stumble on the way down.
THROWN = 10
# A trial is long enough for the default network to learn each easy set, and at most as long as
# this many of the run's calls, which is some tens of milliseconds.
FEWEST_TRIAL_EPOCHS = 200
TRIAL_CALLS = 12
# A simpler remedy is given if it makes all but this share of the best one's gain.
NEARLY_AS_GOOD = 0.15

_NO_REMEDY = Remedy("No change of the settings that was tried does better on the test points.")


class Clinic(ABC, Generic[S, State]):
    """Examines one run. A subclass knows the `signs` of each fault, and what might mend it."""

    def __init__(self, run: BaseRun[S, State]) -> None:
        self.run, self.settings, self.metric = run, run.settings, run.scoring.metric
        y = run.points.targets
        self._guesses = run.scoring.guesses(y[: run.cut], len(y))
        self.guess = float(run.scoring.losses(self._guesses, y)[: run.cut].mean())
        most = TRIAL_CALLS * run.updates_per_call // run.updates_per_epoch
        self._trial_epochs = max(FEWEST_TRIAL_EPOCHS, min(run.now.epoch, most))
        self._trials: dict[str, Self | None] = {}

    @abstractmethod
    def signs(self) -> list[Symptom]:
        """The faults that can be seen without a trial."""

    @abstractmethod
    def changes(self, code: str) -> Iterable[Change]:
        """What might mend a fault, the simplest first."""

    def symptoms(self) -> list[Symptom]:
        """The `signs`, or the cause that a trial shows to lie behind them."""
        return self.signs()

    def findings(self) -> list[Finding]:
        """A fault that explains others comes before them."""
        symptoms = sorted(self.symptoms(), key=lambda symptom: CODES.index(symptom.code))
        return list(map(self.treated, symptoms))

    def verdict(self) -> str:
        """What to say of a run with no findings."""
        run, y = self.run, self.run.points.targets
        if all(isinstance(action, Adjustment) for action in run.now.actions):
            return "Press play. Faults will show up here, each with a remedy that has been tried."
        beats = []
        for judge in run.scoring.losses, run.scoring.mistakes:
            ours, guessed = (judge(each, y)[run.cut :] for each in (run.scores(), self._guesses))
            is_lower = ours.mean() < guessed.mean()
            beats.append(is_lower and standard_errors_above(guessed, ours, paired=True) > 2)
        if beats[0]:
            return "No faults found. On the test points, the model beats guessing."
        if beats[1] and run.points.classes:
            return (
                "The model gets more test points right than guessing would. Its test loss is high "
                "because it is unsure, or very sure of its mistakes."
            )
        return "So far the model is not clearly better than guessing on the test points."

    def treated(self, symptom: Symptom) -> Finding:
        """With the simplest remedy that is about as good as the best. Those that cure go first."""
        changes = [self._news(change) for change in self.changes(symptom.code)]
        tried = [self.tried(symptom, self._remedy(change)) for change in changes if change]
        working = [(found, found.tried) for found in tried if found.tried]
        cures = [pair for pair in working if self._cures(pair[0])] or working
        if not cures:
            return self.tried(symptom, _NO_REMEDY)
        best = min(result.after for _, result in cures)
        gain = max(0.0, min(self.run.now.test_loss, self.guess) - best)
        return next(
            found for found, result in cures if result.after <= best + NEARLY_AS_GOOD * gain
        )

    def tried(self, symptom: Symptom, remedy: Remedy) -> Finding:
        return treat([symptom], lambda _: [remedy], self._judged_from(self.run.cut))[0]

    def trial(self, change: Change) -> Self | None:
        """The examination of a run with this change, or None if it diverges.

        With no change it is this run, trained on if it is younger than a trial.
        """
        change = self._news(change)
        if (key := repr(change)) not in self._trials:
            run = self.run.restarted(self.settings.changed(**change)) if change else self.run.copy()
            run.checkpoint_growth = 0.25
            with contextlib.suppress(DivergenceError):
                if change or not run.diverged:
                    run.train(self._trial_epochs - run.now.epoch)
            self._trials[key] = None if change and run.diverged else type(self)(run)
        return self._trials[key]

    def halves_the_loss(self, change: Change) -> bool:
        """Whether a change lets the model fit its training points far better."""
        before, after = self.trial({}), self.trial(change)
        return bool(before and after and after.run.now.train_loss < before.run.now.train_loss / 2)

    @property
    def is_solved(self) -> bool:
        return self.run.now.train_loss <= SOLVED * self.guess

    @property
    def has_stalled(self) -> bool:
        first, *_ = stretch = self.run.stretch
        now = self.run.now
        halfway = next(each for each in stretch if 2 * each.epoch >= first.epoch + now.epoch)
        improved = now.train_loss < (1 - STALLED) * halfway.train_loss
        return now.epoch - first.epoch >= PATIENCE_EPOCHS and not improved

    @property
    def recent_losses(self) -> list[float]:
        """The training losses of the stretch's last quarter, 8 at most."""
        first, *later = self.run.stretch
        since = first.epoch + 0.75 * (self.run.now.epoch - first.epoch)
        return [each.train_loss for each in later[-8:] if each.epoch >= since]

    @cached_property
    def study(self) -> Study:
        run, objective = self.run, self.run.scoring.objective
        X, y = run.points.coordinates, run.points.targets
        guess = objective.baseline(objective.totals(Targets(y[: run.cut])))
        outputs = objective.outputs(run.scores())
        train, test = (
            Sample.of(objective, X[part], Targets(y[part]), outputs[part], guess)
            for part in (slice(run.cut), slice(run.cut, None))
        )
        columns = Columns.of_numbers(["x1", "x2"], X[: run.cut])
        classes = run.points.classes or ()
        return Study(
            objective, Traits(), run.cut, train, test, columns, classes=classes, split="random"
        )

    def check_rate(self) -> list[Symptom]:
        """Training blew up, or has left a loss well above both its start and that of guessing."""
        if self.run.diverged:
            message = "The rate is too high: each step overshot further, until the loss blew up."
            return [Symptom("diverging", message)]
        level = 1.1 * max(self.guess, self.run.stretch[0].train_loss)
        if self.recent_losses and np.mean(self.recent_losses) > level:
            return [self.overshooting()]
        worst, test = max(each.train_loss for each in self.run.stretch), self.run.now.test_loss
        if worst < THROWN * level or test < level:
            return []
        message = (
            f"The rate is too high: it threw the training loss up to {loss_figure(worst)}, and the "
            f"huge weights that it left give a test loss of {loss_figure(test)}."
        )
        return [Symptom("diverging", message)]

    def check_overfitting(self) -> list[Symptom]:
        if all(found.code != "overfitting" for found in check_split(self.study)):
            return []
        now = self.run.now
        message = (
            f"The model has learned the noise in its {self.run.cut:,} training points: its "
            f"{self.metric} is {loss_figure(now.train_loss)} on them, but "
            f"{loss_figure(now.test_loss)} on the test points."
        )
        return [Symptom("overfitting", message)]

    def overshooting(self) -> Symptom:
        message = f"The rate is too high: the steps jump over the minimum. {self.standing}"
        return Symptom("diverging", message)

    def held_back(self) -> Symptom:
        penalties = {"l1": "L1 penalty", "l2": "L2 penalty", "dropout": "dropout"}
        used = [
            f"{penalties[name]} of {value:g}"
            for name, value in self.settings
            if name in penalties and value
        ]
        verb = "keep" if len(used) > 1 else "keeps"
        message = f"The {' and the '.join(used)} {verb} the weights from fitting the points."
        return Symptom("strong_penalty", f"{message} {self.standing}")

    @property
    def standing(self) -> str:
        return (
            f"The training {self.metric} is {loss_figure(self.run.now.train_loss)}, and guessing "
            f"has {loss_figure(self.guess)}."
        )

    def _news(self, change: Change) -> Change:
        return {name: new for name, new in change.items() if new != getattr(self.settings, name)}

    def _remedy(self, change: Change) -> Remedy:
        # A run with more training points can be judged only on those that it has not seen.
        cut = self.run.points.training_count(self.settings.changed(**change).train_share)
        return Remedy(advice(change), change, trials=self._judged_from(cut))

    def _judged_from(self, cut: int) -> Trials:
        def losses(change: Change) -> np.ndarray | None:
            trial = self.trial(change)
            return trial.run.losses()[cut:] if trial else None

        metric = f"test {self.metric}"
        if cut != self.run.cut:
            metric += f" on the last {len(self.run.points.targets) - cut:,} points"
        if self.run.now.epoch < self._trial_epochs and not self.run.diverged:
            metric += f" at epoch {self._trial_epochs:,}"
        return Trials(losses, metric)

    def _cures(self, finding: Finding) -> bool:
        trial = self.trial(finding.change)
        return trial is not None and finding.code not in trial._codes

    @cached_property
    def _codes(self) -> set[str]:
        return {symptom.code for symptom in self.signs()}
